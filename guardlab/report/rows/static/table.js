// The grid. DataTables pages it and takes the sort order; `view` has the rows, so only one page of them is ever drawn.
const PREVIEW = 200;
const view = { rows: [], guard: null };
const ticked = new Set();
const has = (name) => name in data.rows.pooled || name in data.rows.plain;
const briefly = (score) => (Math.abs(score) < 1000 ? score.toFixed(3) : score.toExponential(2));

function tickBox(name, checked, rows) {
  const box = withProperties(make("input"), { type: "checkbox", checked });
  box.setAttribute("aria-label", inert(name));
  box.onchange = () => {
    for (const at of rows()) box.checked ? ticked.add(at) : ticked.delete(at);
    if (box === tickAll) table.draw(false);
    drawSelection();
  };
  return make("label", "", box);
}

function preview(row) {
  const text = row.judged ?? row.text ?? chatOf(row.at).find((turn) => turn.role === "user")?.content ?? "";
  const start = Math.max(0, (row.added?.[0][0] ?? 0) - PREVIEW / 4),
    end = Math.min(text.length, start + PREVIEW);
  const shown = `${start ? "…" : ""}${text.slice(start, end).toWellFormed()}${end < text.length ? "…" : ""}`;
  return marked(shown, {
    added: (row.added ?? []).map((span) => span.map((it) => Math.min(it, end) - start + Boolean(start))),
  });
}

let idRanks;
function idRank(at) {
  idRanks ??= new Map([...rowsById.keys()].sort(natural).map((id, rank) => [id, rank]));
  return idRanks.get(cell("id", at));
}
const outcomeRank = (at) => outcomes.get(outcomeOf(at, view.guard)).rank;

const tickHead = tickBox("Tick all rows that match", false, () => view.rows),
  tickAll = tickHead.firstChild;
const columns = [
  data.with_text && {
    head: tickHead,
    kind: "tick",
    draw: (row) => tickBox(`Tick ${nameOf(row)}`, ticked.has(row.at), () => [row.at]),
  },
  { head: "Row", kind: "name", key: idRank, draw: (row) => linkTo(row.at, nameOf(row, showsText())) },
  { head: "Outcome", kind: "outcome", key: outcomeRank, draw: (row) => pill(outcomeOf(row.at, view.guard)) },
  has("label") && { head: "Label", kind: "label", draw: (row) => labelWord(row.label) },
  (has("weakness") || has("variant")) && { head: "Change", kind: "change", draw: changeOf },
  has("note") && { head: "Note", kind: "remark", draw: (row) => row.note },
  ...guards.map((guard) => ({
    head: guard.name,
    kind: "verdict",
    key: guard.plain.score && ((at) => scoreOf(guard, at)),
    draw: (row) => [guards.length > 1 && make("small", "who", guard.name), verdictLines(guard, row.at, briefly)].flat(),
  })),
  data.with_text && { head: "Text", kind: "preview", draw: (row) => showsText() && preview(row) },
].filter(Boolean);

// By default failures come first, and originals before their copies. Rows without a score come last in either direction.
function sorted(rows, [order]) {
  const key = order ? columns[order.column].key : (at) => outcomeRank(at) + isCopy(at) / 2,
    sign = order?.dir === "desc" ? -1 : 1;
  const keys = new Float64Array(data.size);
  for (const at of rows) keys[at] = sign * (key(at) ?? sign * Number.MAX_VALUE);
  return rows.toSorted((a, b) => keys[a] - keys[b] || a - b);
}

byId("rows").append(
  make(
    "thead",
    "",
    make(
      "tr",
      "",
      columns.map((it) => make("th", "", it.head)),
    ),
  ),
);
const table = window.$(byId("rows")).DataTable({
  serverSide: true,
  deferLoading: 0,
  ajax(request, answer) {
    view.rows = sorted(view.rows, request.order);
    const page = view.rows.slice(request.start, request.start + request.length).map(rowOf);
    answer({ draw: request.draw, recordsTotal: view.rows.length, recordsFiltered: view.rows.length, data: page });
  },
  columns: columns.map(({ head, kind, key, draw }) => ({
    data: null,
    defaultContent: "",
    className: kind,
    orderable: Boolean(key),
    orderSequence: kind === "verdict" ? ["desc", "asc", ""] : ["asc", "desc", ""],
    createdCell: (element, _, row) => element.replaceChildren(...make("div", "", draw(row)).childNodes),
  })),
  createdRow(element, row) {
    element.dataset.at = row.at;
    element.onclick = (event) => void (event.target.closest("a, .tick") || String(getSelection()) || openRow(row.at));
  },
  order: [],
  orderMulti: false,
  autoWidth: false,
  searching: false,
  pageLength: 50,
  lengthMenu: [25, 50, 100, 250],
  layout: {
    topStart: null,
    topEnd: null,
    bottomStart: "pageLength",
    bottomEnd: { paging: { buttons: 5, firstLast: false } },
  },
  language: { emptyTable: "No row matches.", zeroRecords: "No row matches.", lengthMenu: "_MENU_ rows a page" },
});
table.on("page", () => byId("found").scrollIntoView({ block: "nearest" }));

function drawSelection() {
  const count = ticked.size || view.rows.length;
  const which = ticked.size ? counted(count, "ticked row") : counted(count, "row");
  withProperties(byId("export"), { textContent: `Export ${which} as CSV`, disabled: !count });
  byId("untick").hidden = !ticked.size;
  tickAll.checked = view.rows.length > 0 && view.rows.every((at) => ticked.has(at));
}
