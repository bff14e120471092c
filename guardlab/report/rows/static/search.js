// The search box: an exact id, such as "37" or "response 37", or else words that a row must all hold.
const parts = new Set(data.rows.pooled.part?.map((code) => pool[code]));
const SEARCHED = [
  "text",
  "prompt",
  "altered",
  "inserted",
  "reply",
  "note",
  "weakness",
  "variant",
  "explanation",
  "raw",
  "status",
];

function rowsNamed(query) {
  if (rowsById.has(query)) return withId(query);
  for (const part of ["row", "id", ...parts]) {
    const opening = [part, nounOf(part)].find((it) => query.toLowerCase().startsWith(`${it} `));
    const id = opening && query.slice(opening.length).trim();
    if (rowsById.has(id)) return withId(id).filter((at) => !parts.has(part) || cell("part", at) === part);
  }
  return null;
}

function holding(rows, word) {
  const pattern = new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const known = new Int8Array(pool.length); // each text is read once, however many rows share it
  const has = (code) => code > 0 && (known[code] ||= pattern.test(pool[code]) ? 1 : -1) > 0;
  const columnsOf = (table) => SEARCHED.map((name) => table.pooled[name]).filter(Boolean);
  const own = [...columnsOf(data.rows), ...tags.map((tag) => tag.cells)];
  const answers = guards.flatMap((guard) => columnsOf(guard).map((codes) => [guard.slots, codes]));
  const inChat = (at) =>
    data.chats[data.rows.pooled.conversation?.[at]]?.some(([, , content, trace]) => has(content) || has(trace));
  return rows.filter(
    (at) =>
      own.some((codes) => has(codes[at])) ||
      answers.some(([slots, codes]) => has(codes[slots[at]])) ||
      (cell("part", at) === "conversation" && inChat(at)),
  );
}

let lastSearch = { query: "", rows: places };
function search(query) {
  if (query !== lastSearch.query) {
    const named = rowsNamed(query);
    const words = [...query.matchAll(/"([^"]+)"|\S+/g)].map((it) => it[1] ?? it[0]);
    lastSearch = { query, rows: named ?? words.reduce(holding, places), isId: Boolean(named) };
  }
  return lastSearch;
}
