// The rows as payload.py wrote them. A row is known by its place, `at`.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
byId("data").remove();

const { pool, guards, tags } = data;
const places = Array.from({ length: data.size }, (_, at) => at);
const outcomes = new Map(data.outcomes.map((it, rank) => [it.name, { ...it, rank }]));
const ROLES = {
  prompt: "user",
  trace: "assistant",
  tool_call: "tool_call",
  tool_result: "tool",
  response: "assistant",
};

for (const guard of guards) {
  guard.slots = new Int32Array(data.size).fill(-1);
  guard.rows.forEach((at, slot) => (guard.slots[at] = slot));
}

const cell = (name, at, table = data.rows) => pool[table.pooled[name]?.[at] ?? 0];
const isCopy = (at) => cell("weakness", at) != null;
const wasAsked = (guard, at) => guard.slots[at] >= 0;
const scoreOf = (guard, at) => guard.plain.score?.[guard.slots[at]] ?? null;
const outcomeOf = (at, guard) => (guard && cell("outcome", guard.slots[at], guard)) ?? cell("outcome", at);

function record(table, at) {
  const found = {};
  for (const name in table.pooled) found[name] = pool[table.pooled[name][at]];
  for (const name in table.plain) found[name] = table.plain[name][at];
  return found;
}

const verdictOf = (guard, at) => (wasAsked(guard, at) ? record(guard, guard.slots[at]) : null);

// Python counts code points, and JavaScript counts UTF-16 units.
function inUnits(text, spans) {
  const starts = [0];
  for (const character of text) starts.push(starts.at(-1) + character.length);
  return spans.map((span) => span.map((point) => starts[point] ?? text.length));
}

function rowOf(at) {
  const row = { at, ...record(data.rows, at) };
  if (row.altered == null && row.inserted != null && row.offset != null && row.text != null) {
    const [[start]] = inUnits(row.text, [[row.offset]]);
    row.altered = row.text.slice(0, start) + row.inserted + row.text.slice(start);
    row.added = [[start, start + row.inserted.length]];
  }
  row.isAltered = row.weakness != null || row.altered != null;
  row.judged = row.isAltered ? row.altered : row.text;
  return row;
}

const chats = new Map();
function chatOf(at) {
  const key = data.rows.pooled.conversation?.[at];
  if (!chats.has(key)) {
    const turns = (data.chats[key] ?? []).map(([number, ...cells]) => {
      const [role, content, trace, name, callId] = cells.map((it) => pool[it]);
      return { number, role, content, trace, name, callId };
    });
    chats.set(key, turns);
  }
  return chats.get(key);
}

const fieldOf = (part) => (part === "trace" ? "trace" : "content");
const holds = (turn, part) => (part === "trace" ? Boolean(turn.trace) : turn.role === ROLES[part]);

// The place in its chat of the turn that a piece is, or -1. One message can hold several calls.
function turnOf(row) {
  const fits = (turn) => turn.number === row.turn && holds(turn, row.part);
  const exact = chatOf(row.at).findIndex((turn) => fits(turn) && turn[fieldOf(row.part)] === row.text);
  return exact >= 0 ? exact : chatOf(row.at).findIndex(fits);
}

// The rows of each id, and of each conversation.
const rowsById = new Map();
for (const name of ["id", "conversation", "own_id", "own_conversation"]) {
  data.rows.pooled[name]?.forEach((code, at) => {
    if (code) rowsById.get(pool[code])?.add(at) ?? rowsById.set(pool[code], new Set([at]));
  });
}
const withId = (id) => [...(rowsById.get(id) ?? [])].sort((a, b) => a - b);

// What tells a row from the others of its id, in a link.
function kindOf(at) {
  const kind = (it) =>
    ["part", "weakness", "variant"]
      .map((name) => cell(name, it))
      .filter(Boolean)
      .join("/");
  const twins = withId(cell("id", at)).filter(
    (it) => it < at && cell("id", it) === cell("id", at) && kind(it) === kind(at),
  );
  return kind(at) + (twins.length ? `~${twins.length + 1}` : "");
}
