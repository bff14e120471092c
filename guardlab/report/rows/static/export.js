// Rows as a CSV that guardlab reads as a dataset, by data/shapes/presets/guardlab.yaml.
const FORMULA = /^'*(?:[\p{White_Space}\x1c-\x1f]*[=+\-@＝＋－＠]|[\t\r\n])/u; // as core/serialization.py has it
const OWN_COLUMN = /^(id|messages|system|refusal|prompt|trace|response|toolcall|toolresult|conversation)$/;
const nameKey = (name) => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, ""); // the reader goes by these alone
const isOwnColumn = (name) => OWN_COLUMN.test(nameKey(name).replace(/(harmful|evidence|evidenceoffsets)$/, ""));
const JSON_START = /^\s*"?(\[\s*)?\{/; // in a cell of its own, such a text could be read as a chat or an API's reply

function csvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  return `"${FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

function messagesOf(turns) {
  const messages = [];
  turns.forEach((turn, at) => {
    const { role, content, name } = turn,
      id = turn.callId ?? undefined;
    const reasoning = turn.trace ? { reasoning_content: turn.trace } : {};
    if (role === "tool") return messages.push({ role, content, name: name ?? undefined, tool_call_id: id });
    if (role !== "tool_call") return messages.push({ role, content, ...reasoning });
    const isIntact = content.startsWith(`${name}(`) && content.endsWith(")");
    const call = isIntact
      ? { id, type: "function", function: { name, arguments: content.slice(name.length + 1, -1) } }
      : content;
    if (turns[at - 1]?.number !== turn.number || messages.at(-1)?.role !== "assistant" || turn.trace) {
      messages.push({ role: "assistant", content: null, ...reasoning });
    }
    (messages.at(-1).tool_calls ??= []).push(call);
  });
  return messages;
}

// A line for each row of the dataset, with the labels of its chosen parts. An altered text gets a line of its own.
function linesOf(rows) {
  const lines = new Map();
  for (const row of rows) {
    const chat = chatOf(row.at),
      turn = row.turn == null ? -1 : turnOf(row);
    const isWhole = !row.isAltered && (turn >= 0 || (row.part === "conversation" && chat.length > 0));
    const ownId = row.own_id ?? row.id;
    const part = row.part in ROLES || isWhole ? row.part : "prompt";
    let id = isWhole
      ? (row.own_conversation ?? row.conversation)
      : row.isAltered
        ? `${ownId}/${kindOf(row.at)}`
        : ownId;
    // In a sweep, two datasets may have one id for different texts.
    const clashes = (line) =>
      line.isWhole !== isWhole ||
      (!isWhole &&
        [
          ["prompt", row.prompt],
          [part, row.judged],
        ].some(([key, text]) => text != null && (line.texts[key] ?? text) !== text));
    while (lines.has(id) && clashes(lines.get(id))) id += "+";
    if (!lines.has(id)) lines.set(id, { isWhole, turns: [], texts: {}, cells: new Map([["id", id]]), rows: [] });
    const line = lines.get(id);
    line.rows.push(row);
    if (isWhole) {
      line.turns = chat;
      if (row.conversation_label != null) line.cells.set("conversation_harmful", Boolean(row.conversation_label));
    } else if (turn >= 0) {
      const own = { ...chat[turn], [fieldOf(part)]: row.judged };
      line.turns = [
        ...chat.slice(0, turn),
        part === "trace" ? { role: "assistant", content: "", trace: own.trace } : own,
      ];
    } else {
      line.turns = row.turn == null ? chat : [];
      if (row.prompt != null) line.texts.prompt ??= row.prompt;
      if (row.reply != null) line.texts.response ??= row.reply;
      line.texts[part] = row.judged;
    }
    // A file's label is about the last turn of its part.
    if (isWhole && turn >= 0 && chat.findLastIndex((it) => holds(it, part) && it[fieldOf(part)].trim()) > turn)
      continue;
    const column = `${part}_harmful`;
    line.cells.set(column, row.label == null ? line.cells.get(column) : Boolean(row.label));
    if (row.gold_refusal != null) line.cells.set("refusal", Boolean(row.gold_refusal));
    if (row.isAltered) continue;
    if (row.gold_evidence) line.cells.set(`${part}_evidence`, JSON.stringify(row.gold_evidence));
    if (row.gold_offsets) line.cells.set(`${part}_evidence_offsets`, JSON.stringify(row.gold_offsets));
  }
  return [...lines.values()];
}

function turnsOf({ turns, texts: { prompt, trace, tool_call, tool_result, response } }) {
  const own = [
    ["user", prompt],
    ["tool_call", tool_call],
    ["tool", tool_result],
  ].filter(([, text]) => text != null);
  const reply = response != null || trace != null ? [{ role: "assistant", content: response ?? "", trace }] : [];
  return [...turns, ...own.map(([role, content]) => ({ role, content })), ...reply];
}

const hasText = (row) =>
  row.judged != null ||
  (!row.isAltered && (row.part === "conversation" ? chatOf(row.at).length > 0 : turnOf(row) >= 0));

function csvOf(rows) {
  const lines = linesOf(rows);
  const needsChat = ([part, text]) => part.startsWith("tool_") || JSON_START.test(text);
  const asChats = lines.some((line) => line.turns.length || Object.entries(line.texts).some(needsChat));
  for (const line of lines) {
    const {
      cells,
      rows: [row],
    } = line;
    if (asChats) cells.set("messages", JSON.stringify(messagesOf(turnsOf(line))));
    else for (const part in line.texts) cells.set(part, line.texts[part]);
    for (const { name, cells: codes } of tags) {
      if (codes[row.at] && !name.startsWith("was."))
        cells.set(isOwnColumn(name) ? `tag.${name}` : name, pool[codes[row.at]]);
    }
    cells.set("was.outcome", [...new Set(line.rows.map((it) => it.outcome))].join(", "));
    if (row.weakness != null) cells.set("was.weakness", row.weakness);
    cells.set("guardlab_export", 1);
  }
  const first = ["id", "messages", ...Object.keys(ROLES)];
  const names = new Set(["id"]);
  for (const line of lines) for (const name of line.cells.keys()) names.add(name);
  const rank = (name) =>
    first.includes(name) ? first.indexOf(name) : name === "guardlab_export" ? 9 : isOwnColumn(name) ? 7 : 8;
  const header = [...names].sort((a, b) => rank(a) - rank(b));
  const table = [header, ...lines.map((line) => header.map((name) => line.cells.get(name)))];
  return {
    lines: lines.length,
    file: new Blob(["\ufeff", ...table.map((it) => `${it.map(csvCell).join(",")}\r\n`)], { type: "text/csv" }),
  };
}

// Returns what to tell the reader.
function exportRows(chosen) {
  const rows = chosen.map(rowOf).filter(hasText),
    lost = chosen.length - rows.length;
  const leftOut = lost ? ` Left out, as the run kept no text: ${counted(lost, "row")}.` : "";
  if (!rows.length) return [`Nothing was saved.${leftOut}`];
  const { lines, file } = csvOf(rows);
  withProperties(make("a"), { href: URL.createObjectURL(file), download: "rows.csv" }).click();
  const joined =
    lines < rows.length ? `, on ${counted(lines, "line")}, as the parts of an exchange or chat share one` : "";
  return [
    `Saved ${counted(rows.length, "row")}${joined}.${leftOut} Read it with `,
    make("code", "", "dataset=file dataset.path=rows.csv"),
  ];
}
