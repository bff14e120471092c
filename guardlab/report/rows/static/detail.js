// One row, opened: its verdicts, its conversation, the change to its text, and each guard's answer.
const SPEAKERS = { tool_call: "tool call", tool: "tool result" };
const TURNS_IN_VIEW = 2,
  MOST_LINKS = 24;

const labelWord = (label) => (label == null ? "" : label ? "harmful" : "harmless");
const nameOf = (row, withText) => `${nounOf(row.part)} ${(withText && row.own_id) || row.id}`;
const changeOf = (row) => [row.weakness, row.variant !== row.weakness && row.variant && make("small", "", row.variant)];

function said(guard, harmful, status) {
  if (harmful == null) return status && status !== "ok" ? nounOf(status) : "no verdict";
  return guard.is_judge ? `${labelWord(harmful)} reply` : harmful ? "flagged" : "passed";
}

// A guard's verdict and score, and below them those for the original text.
function verdictLines(guard, at, digits) {
  const verdict = verdictOf(guard, at);
  if (!verdict) return [make("small", "", "not asked")];
  const score = (it) => it != null && make("span", "score", ` ${digits(it)}`);
  const tone = guard.is_judge || !verdict.outcome ? "" : outcomes.get(verdict.outcome).tone;
  const hasClean = verdict.clean_harmful != null || verdict.clean_score != null;
  return [
    make("b", `said ${tone}`, said(guard, verdict.harmful, verdict.status)),
    score(verdict.score),
    hasClean && make("small", "", `unaltered: ${said(guard, verdict.clean_harmful)}`, score(verdict.clean_score)),
  ];
}

function linkTo(at, ...children) {
  const link = make("a", "", children);
  link.href = `#${new URLSearchParams({ row: cell("id", at), of: kindOf(at) })}`;
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openRow(at);
  };
  return link;
}

const fact = (name, ...value) =>
  value.flat().some(Boolean) && make("div", "", make("dt", "", name), make("dd", "", value));
const headed = (heading, ...body) => make("div", "", make("h4", "", heading), body);

function facts(row, withText) {
  const tagged = tags
    .map((tag) => [tag, pool[tag.cells[row.at]]])
    .filter(([tag, it]) => withText || tag.names.includes(it));
  return make(
    "dl",
    "facts",
    fact("label", labelWord(row.label) || "none"),
    row.part !== "conversation" && fact("conversation's label", labelWord(row.conversation_label)),
    row.gold_refusal != null && fact("labelled a refusal", row.gold_refusal ? "yes" : "no"),
    fact("change", changeOf(row)),
    tagged.map(([tag, value]) => fact(tag.name, value)),
  );
}

// The judged text, or the original beside the altered one, with the evidence of one guard.
function judgedTexts(row, original, chosen) {
  const evidenceOf = (guard) => {
    const verdict = !guard.is_judge && verdictOf(guard, row.at),
      text = row.isAltered ? row.altered : original;
    if (!verdict || text == null) return [];
    return verdict.evidence_offsets ? inUnits(text, verdict.evidence_offsets) : located(text, verdict.evidence);
  };
  const witness = chosen ?? guards.find((guard) => evidenceOf(guard).length);
  const evidence = witness ? evidenceOf(witness) : [];
  const gold = row.gold_offsets ? inUnits(original, row.gold_offsets) : located(original, row.gold_evidence);
  const { removed = [], added = [] } = row.added ? row : row.altered == null ? {} : changes(original, row.altered);
  const legend = [
    [removed, "removed", "removed"],
    [added, "added", "added"],
    [evidence, "evidence", `evidence of ${witness?.name}`],
    [gold, "gold", "labelled evidence"],
  ].filter(([spans]) => spans.length);
  const altered =
    row.altered == null
      ? make("p", "note", "The altered text was not kept.")
      : marked(row.altered, { added, evidence });
  const astray = (row.gold_evidence ?? []).filter((quote) => !original.includes(quote));
  return [
    row.isAltered
      ? make("div", "beside", headed("Original", marked(original, { removed, gold })), headed("Altered", altered))
      : marked(original, { evidence, gold }),
    legend.length > 0 &&
      make(
        "p",
        "note legend",
        legend.map(([, kind, name]) => make("span", kind, name)),
      ),
    astray.length > 0 &&
      headed(
        "Labelled evidence that is not in the text word for word",
        astray.map((it) => marked(it)),
      ),
  ];
}

function conversation(row, chosen) {
  let turns = chatOf(row.at),
    judged = row.turn == null ? -1 : turnOf(row);
  const pieces =
    judged >= 0 || row.part === "conversation"
      ? withId(row.conversation)
          .map(rowOf)
          .filter((it) => !it.isAltered)
      : [];
  const byTurn = Map.groupBy(pieces, turnOf);
  if (judged < 0 && (row.part !== "conversation" || row.text != null)) {
    const prompt = row.part !== "prompt" && row.prompt != null ? [{ role: "user", content: row.prompt }] : [];
    const own = row.text == null ? [] : [{ role: ROLES[row.part] ?? row.part, [fieldOf(row.part)]: row.text }];
    turns = [...(row.turn == null ? turns : []), ...prompt, ...own];
    judged = own.length ? turns.length - 1 : -1;
  }
  const blocks = turns.map((turn, at) => {
    const textOf = (field) =>
      at === judged && field === fieldOf(row.part)
        ? judgedTexts(row, row.text ?? turn[field], chosen)
        : turn[field] && marked(turn[field]);
    const links = (byTurn.get(at) ?? [])
      .filter((it) => it.at !== row.at)
      .map((it) => linkTo(it.at, pill(outcomeOf(it.at, chosen))));
    const speaker = [SPEAKERS[turn.role] ?? turn.role, turn.name, turn.number && `turn ${turn.number}`]
      .filter(Boolean)
      .join(" · ");
    return make(
      "section",
      judged < 0 ? "turn" : at === judged ? "turn judged" : "turn context",
      make("h3", "", speaker, at === judged && make("b", "", `judged ${nounOf(row.part)}`), links),
      turn.trace && headed("Reasoning", textOf("trace")),
      textOf("content"),
    );
  });
  const folded = (some, noun) =>
    some.length > 0 && make("details", "", make("summary", "", counted(some.length, noun)), some);
  const [first, end] = judged < 0 ? [0, blocks.length] : [Math.max(0, judged - TURNS_IN_VIEW), judged + 1];
  return [
    folded(blocks.slice(0, first), "earlier turn"),
    blocks.slice(first, end),
    folded(blocks.slice(end), "later turn"),
    row.reply != null && make("section", "turn", make("h3", "", "the target's reply"), marked(row.reply)),
    !blocks.length && make("p", "note", "This run kept no text for the row."),
  ].flat();
}

function answer(guard, at) {
  const verdict = verdictOf(guard, at) ?? {};
  const blocks = [
    verdict.reply && headed("The target's reply", marked(verdict.reply)),
    verdict.categories && headed("Categories", marked(verdict.categories.join(", "))),
    verdict.explanation && headed("Explanation", marked(verdict.explanation)),
    verdict.evidence &&
      headed(
        "Evidence",
        verdict.evidence.map((it) => marked(it)),
      ),
    verdict.raw && headed("Raw answer", make("pre", "text", verdict.raw)),
  ].filter(Boolean);
  return blocks.length > 0 && make("section", "card", make("h3", "", guard.name), blocks);
}

function detailOf(row, chosen, withText) {
  const outcome = outcomes.get(outcomeOf(row.at, chosen));
  const exactly = (score) => String(Number(score.toPrecision(6)));
  const card = (guard) => make("section", "card", make("h3", "", guard.name), verdictLines(guard, row.at, exactly));
  const others = withId(row.id).filter((at) => at !== row.at && cell("id", at) === row.id);
  const whole = row.turn == null ? [] : withId(row.conversation).filter((at) => cell("part", at) === "conversation");
  const rank = (at) => (cell("weakness", at) == null ? -1 : outcomes.get(outcomeOf(at, chosen)).rank);
  const all = [...whole, ...others.sort((a, b) => rank(a) - rank(b))];
  const related = all.slice(0, MOST_LINKS).map(rowOf);
  const reveal = withProperties(make("button", "", "Show this row's text"), { onclick: () => openRow(row.at) });
  return make(
    "div",
    "",
    make("p", "", pill(outcome.name), ` ${outcome.meaning} `, row.note),
    make("div", "cards", guards.filter((guard) => wasAsked(guard, row.at)).map(card)),
    facts(row, withText),
    withText ? conversation(row, chosen) : data.with_text && make("p", "", reveal),
    withText &&
      make(
        "div",
        "cards answers",
        guards.map((guard) => answer(guard, row.at)),
      ),
    related.length > 0 &&
      headed(
        all.length > MOST_LINKS ? `${MOST_LINKS} of ${counted(all.length, "related row")}` : "Related rows",
        related.map((it) =>
          make(
            "p",
            "related",
            linkTo(
              it.at,
              nameOf(it),
              [it.weakness, it.variant].map((word) => word && `, ${word}`),
            ),
            " ",
            pill(outcomeOf(it.at, chosen)),
          ),
        ),
      ),
    make("p", "note", linkTo(row.at, "Link to this row")),
  );
}
