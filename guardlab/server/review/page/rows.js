// The list of rows, their addresses, and the counts over it.
import { byId, element } from "./dom.js";
import { draftOf, session } from "./session.js";

export const addressOf = (id) => `#${new URLSearchParams({ row: id })}`;
export const addressed = () => new URLSearchParams(location.hash.slice(1)).get("row");

/** A link that names a row by its number. */
export function linkTo(rows, id) {
  const number = rows.findIndex((row) => row.id === id) + 1;
  return number ? Object.assign(element("a", `row ${number}`), { href: addressOf(id) }) : "a row that the build no longer has";
}

/** The rows of the chosen view, and the open one, to which a link may have led from outside it. */
export function listed(rows, currentId) {
  const numbered = rows.map((row, index) => ({ ...row, number: index + 1 }));
  if (session.view === "shuffled") return numbered.sort((a, b) => (a.lot < b.lot ? -1 : 1));
  return numbered.filter((row) => row.id === currentId || ({ queue: row.queued, disputed: row.disputed }[session.view] ?? true));
}

export const isToDo = (row) => ({ queue: row.pending, disputed: row.disputed })[session.view] ?? !row.reviewed_by.includes(session.kind);

export function showRows(rows, currentId) {
  byId("view").value = session.view;
  byId("rows").replaceChildren(...listed(rows, currentId).map((row) => new Option(`${row.number}: ${state(row)}`, row.id)));
  byId("rows").value = currentId;
  const count = (test) => rows.filter(test).length;
  const unsaved = count((row) => draftOf(row.id));
  const disputed = count((row) => row.disputed);
  byId("progress").hidden = !rows.length;
  byId("progress").textContent = [
    `${count((row) => row.pending)} of ${count((row) => row.queued)} queued to do`,
    `${count((row) => row.reviewed_by.length)} of ${rows.length} reviewed`,
    ...(disputed ? [`${disputed} in contradiction`] : []),
    ...(unsaved ? [`${unsaved} unsaved`] : []),
  ].join(" · ");
}

function state(row) {
  if (draftOf(row.id)) return "unsaved edit";
  if (row.disputed) return "contradiction";
  if (row.pending) return row.reviewed_by.length ? "partly done" : "to do";
  if (row.reviewed_by.length) return `done by a ${row.reviewed_by[0]}`;
  return row.queued ? "done with its prompt" : "not queued";
}
