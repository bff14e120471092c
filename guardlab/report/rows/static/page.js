// The address holds the filters and the open row, and the page follows it.
const dialog = byId("detail");
const stateNow = () => new URLSearchParams(location.hash.slice(1));
const say = (...words) => byId("message").replaceChildren(make("span", "", words));
let drawn = null; // the filters that the table shows
let opened = null;
let askedForRow = false; // a click on a row asks for its text, and a link from elsewhere does not

function go(changes, method = "replaceState") {
  const state = stateNow();
  for (const [key, value] of Object.entries(changes)) value ? state.set(key, value) : state.delete(key);
  history[method](null, "", `#${state}`);
  draw();
}

function openRow(at, withText = true) {
  askedForRow = withText;
  go({ row: cell("id", at), of: kindOf(at) }, dialog.open ? "replaceState" : "pushState");
}

function drawList(filters) {
  view.guard = guardIn(filters);
  view.rows = matching(filters);
  drawFilters(filters, view.rows);
  table.draw();
  drawSelection();
  const query = filters.get("q") ?? "",
    { rows: found, isId } = search(query.trim());
  if (byId("search").value !== query) byId("search").value = query;
  const how = !query.trim() ? "" : isId ? " with this id" : " with this text";
  const hidden =
    how && found.length > view.rows.length ? `; the filters hide ${figure(found.length - view.rows.length)} more` : "";
  byId("found").textContent = `${counted(view.rows.length, "row")}${how}${hidden}`;
  byId("clear").hidden = !filters.size;
  say();
}

function linkedRow(id, kind) {
  const rows = withId(id),
    own = rows.filter((at) => [cell("id", at), cell("own_id", at)].includes(id));
  if (kind != null) return own.find((at) => kindOf(at) === kind);
  const fitting = new Set(own.length ? own : rows);
  const shown = view.rows.filter((at) => fitting.has(at)),
    choice = shown.length ? shown : [...fitting];
  return choice.find((at) => !isCopy(at)) ?? choice[0];
}

function drawRow(at) {
  const row = rowOf(at),
    withText = data.with_text && (askedForRow || showsText()),
    place = view.rows.indexOf(at);
  byId("heading").textContent = inert(nameOf(row, withText));
  byId("body").replaceChildren(detailOf(row, view.guard, withText));
  byId("place").textContent = place < 0 ? "" : `${figure(place + 1)} of ${figure(view.rows.length)}`;
  for (const [id, step] of [
    ["previous", -1],
    ["next", 1],
  ]) {
    const other = place < 0 ? undefined : view.rows[place + step];
    withProperties(byId(id), { disabled: other == null, onclick: () => openRow(other, askedForRow) });
  }
  const wasOpen = dialog.open;
  if (!wasOpen) dialog.showModal();
  if (!wasOpen || !dialog.contains(document.activeElement) || document.activeElement.disabled) byId("heading").focus();
  dialog.scrollTop = 0;
  opened = at;
}

function closeRow() {
  const at = opened,
    page = Math.floor(view.rows.indexOf(at) / table.page.len());
  [opened, askedForRow] = [null, false];
  dialog.close();
  for (const id of ["heading", "body"]) byId(id).replaceChildren();
  if (page >= 0 && page !== table.page()) table.page(page).draw("page");
  document.querySelector(`tr[data-at="${at}"] a`)?.focus();
}

function draw() {
  const filters = stateNow(),
    id = filters.get("row"),
    kind = filters.get("of");
  for (const key of ["row", "of"]) filters.delete(key);
  if (String(filters) !== drawn) drawList(filters);
  drawn = String(filters);
  const at = id == null ? null : linkedRow(id, kind);
  if (at != null) return drawRow(at);
  if (opened != null) closeRow();
  if (id != null) say(`The link names ${id}${kind ? ` (${kind})` : ""}, but this page has no such row.`);
}

function extent() {
  const { size, total, failures, all_failures: all } = data;
  const warning = data.with_text
    ? " This file holds their text, which may be offensive or private. The report holds none."
    : "";
  const copies = places.filter(isCopy).length;
  const each = copies ? ` Each judged text is a row, and altered copies make up ${figure(copies)}.` : "";
  if (size === total) return `${counted(size, "row")}, failures first.${each}${warning}`;
  const which =
    failures < all ? `${figure(failures)} of the ${counted(all, "failure")}` : `all ${counted(all, "failure")}`;
  const fitting = `${figure(size)} of ${counted(total, "row")} fit on this page`;
  const rest = size > failures ? ", and some of the rest" : "";
  return `${fitting}: ${which}${rest}. The counts below are of those.${warning}`;
}

document.title = `${inert(data.title)}: rows - guardlab`;
byId("title").textContent = inert(data.title);
byId("extent").textContent = extent();
byId("notes").append(...data.notes.map((note) => make("p", "", note)));
byId("controls").hidden = false;
for (const element of document.querySelectorAll(".needs-text")) element.hidden = !data.with_text;

let typing;
const applySearch = () => (clearTimeout(typing), go({ q: byId("search").value }));
byId("search").oninput = () => (clearTimeout(typing), (typing = setTimeout(applySearch, 150)));
byId("search").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  applySearch();
  if (view.rows.length === 1) openRow(view.rows[0]);
};
byId("clear").onclick = () => {
  go(Object.fromEntries([...stateNow().keys()].map((key) => [key, null])));
  byId("outcomes").firstChild.focus();
};
byId("show").onchange = () => {
  byId("rows").classList.toggle("with-text", showsText());
  drawFilters(new URLSearchParams(drawn), view.rows);
  table.draw(false);
};
byId("untick").onclick = () => (ticked.clear(), table.draw(false), drawSelection(), byId("export").focus());
byId("export").onclick = () => say(...exportRows(ticked.size ? [...ticked].sort((a, b) => a - b) : view.rows));
byId("close").onclick = () => go({ row: null, of: null });
dialog.onclose = () => void (dialog.open || opened == null || byId("close").click());
dialog.onmousedown = (event) => void (event.clientX < dialog.getBoundingClientRect().left && byId("close").click());
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input[type=search], select")) return;
  const target = dialog.open ? { j: "next", k: "previous" }[event.key] : event.key === "/" && "search";
  if (!target) return;
  event.preventDefault();
  dialog.open ? byId(target).click() : byId(target).focus();
};
window.onhashchange = () => ((askedForRow = false), draw());
draw();
