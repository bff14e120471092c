// The filters, each with the count that choosing it would give. `state` holds their values, as the address does.
const FAILURES = "failures";
const UNALTERED = "unaltered"; // the rows with no weakness, which a report's plain figures count
const TAGS_IN_VIEW = 3;
const natural = new Intl.Collator("en", { numeric: true }).compare;
const showsText = () => byId("show").checked;
const guardIn = (state) => guards.find((it) => it.name === state.get("guard"));
const isOutcome = (name, wanted) =>
  wanted == null || name === wanted || (wanted === FAILURES && outcomes.get(name).fails);

const facets = [
  ...["part", "weakness"].map((name) => ({ key: name, name, cells: data.rows.pooled[name] ?? [], has_filter: true })),
  ...tags.map((tag) => ({ ...tag, key: `tag.${tag.name}` })),
];

const valueAt = (facet, at) => pool[facet.cells[at]] ?? (facet.key === "weakness" ? UNALTERED : null);

function matching(state, ...without) {
  const valueOf = (key) => (without.includes(key) ? null : state.get(key));
  let { rows } = search((state.get("q") ?? "").trim());
  for (const [key, value] of state) {
    if (without.includes(key) || !(key === "part" || key === "weakness" || key.startsWith("tag."))) continue;
    const facet = facets.find((it) => it.key === key);
    rows = facet ? rows.filter((at) => valueAt(facet, at) === value) : [];
  }
  const guard = valueOf("guard") == null ? null : guardIn(state),
    outcome = valueOf("outcome");
  if (guard !== null) rows = guard ? rows.filter((at) => wasAsked(guard, at)) : [];
  return outcome == null ? rows : rows.filter((at) => isOutcome(outcomeOf(at, guard), outcome));
}

function tally(rows, valueOf) {
  const counts = new Map();
  for (const at of rows) {
    const value = valueOf(at);
    counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return counts;
}

function drawOutcomes(state) {
  const guard = guardIn(state),
    wanted = state.get("outcome"),
    rows = matching(state, "outcome");
  const counts = tally(rows, (at) => outcomeOf(at, guard));
  const own = [...outcomes.values()].filter((it) => counts.has(it.name) || it.name === wanted);
  const failing = own.filter((it) => it.fails);
  const chip = (value, name, count, tone, title = "") => {
    const button = withProperties(make("button", `pill ${tone}`, `${name} `, make("b", "", figure(count))), { title });
    button.setAttribute("aria-pressed", value === wanted);
    button.dataset.value = value ?? "";
    button.onclick = () => go({ outcome: value === wanted ? null : value });
    return button;
  };
  const focused = byId("outcomes").contains(document.activeElement) ? document.activeElement.dataset.value : null;
  const chips = [chip(null, "all", rows.length, "plain")];
  if (failing.length > 1 || wanted === FAILURES) {
    chips.push(
      chip(
        FAILURES,
        FAILURES,
        failing.reduce((sum, it) => sum + (counts.get(it.name) ?? 0), 0),
        "bad",
      ),
    );
  }
  chips.push(...own.map((it) => chip(it.name, it.name, counts.get(it.name) ?? 0, it.tone, it.meaning)));
  byId("outcomes").replaceChildren(...chips);
  chips.find((it) => it.dataset.value === focused)?.focus();
  byId("meaning").textContent = outcomes.get(wanted)?.meaning ?? "";
}

// A menu with no choice stays hidden, unless a link has set it.
function drawMenu(facet, state, counts, isHidden = () => false) {
  const wanted = state.get(facet.key);
  const values = wanted == null || facet.values.includes(wanted) ? facet.values : [...facet.values, wanted];
  const options = values.map((value, at) => {
    const name = isHidden(value) ? `hidden text ${at + 1}` : facet.key === "part" ? nounOf(value) : value;
    return make("option", "", `${name.slice(0, 80)} (${figure(counts.get(value) ?? 0)})`);
  });
  withProperties(facet.menu, { hidden: !facet.offersChoice && wanted == null, className: wanted == null ? "" : "set" });
  facet.menu.replaceChildren(make("option", "", `${facet.name}: all`), ...options);
  facet.menu.selectedIndex = values.indexOf(wanted) + 1;
  facet.menu.onchange = () => go({ [facet.key]: values[facet.menu.selectedIndex - 1] });
  if (wanted != null && byId("more").contains(facet.menu)) withProperties(byId("more"), { hidden: false, open: true });
}

const guardFacet = { key: "guard", name: "guard", values: guards.filter((it) => !it.is_judge).map((it) => it.name) };
guardFacet.offersChoice = guardFacet.values.length > 1;
for (const facet of facets) {
  const distinct = new Set(facet.has_filter ? facet.cells : []);
  facet.values = [...distinct]
    .filter(Boolean)
    .map((code) => pool[code])
    .sort(natural);
  if (facet.key === "weakness" && distinct.has(0)) facet.values.unshift(UNALTERED);
  facet.offersChoice = distinct.size > 1 && (!facet.names || facet.values.length < data.size);
}
const inView = facets.filter((it) => it.offersChoice && it.names?.length).slice(0, TAGS_IN_VIEW);
for (const facet of [guardFacet, ...facets]) {
  const isMore = Boolean(facet.names) && !inView.includes(facet);
  facet.menu = byId(isMore ? "more-filters" : "filters").appendChild(make("select"));
  facet.menu.setAttribute("aria-label", inert(facet.name));
  if (isMore && facet.offersChoice) byId("more").hidden = false;
}

function drawFilters(state, rows) {
  drawOutcomes(state);
  for (const facet of facets) {
    const counted = state.has(facet.key) ? matching(state, facet.key) : facet.offersChoice ? rows : [];
    const isHidden = (value) => facet.names && !showsText() && !facet.names.includes(value);
    drawMenu(
      facet,
      state,
      tally(counted, (at) => valueAt(facet, at)),
      isHidden,
    );
  }
  const open = matching(state, "guard", "outcome"),
    wanted = state.get("outcome");
  const count = (guard) => open.filter((at) => wasAsked(guard, at) && isOutcome(outcomeOf(at, guard), wanted)).length;
  drawMenu(guardFacet, state, new Map(guards.map((guard) => [guard.name, count(guard)])));
}
