// The list of rows, and the counts over it.
import { byId } from "./dom.js";
import { draftOf, session } from "./session.js";

export function listed(rows) {
  const numbered = rows.map((row, index) => ({ ...row, number: index + 1 }));
  if (session.view === "shuffled") return numbered.sort((a, b) => (a.lot < b.lot ? -1 : 1));
  return numbered.filter((row) => row.queued || session.view === "all");
}

export function firstOpen(list) {
  const unseen = (row) => !row.reviewed_by.includes(session.kind);
  return (session.view === "queue" && list.find((row) => row.pending)) || list.find(unseen) || list[0];
}

export function showRows(rows, currentId) {
  byId("view").value = session.view;
  byId("rows").replaceChildren(...listed(rows).map((row) => new Option(`${row.number}: ${state(row)}`, row.id)));
  byId("rows").value = currentId;
  const count = (test) => rows.filter(test).length;
  const unsaved = count((row) => draftOf(row.id));
  byId("progress").hidden = !rows.length;
  byId("progress").textContent = [
    `${count((row) => row.pending)} of ${count((row) => row.queued)} queued to do`,
    `${count((row) => row.reviewed_by.length)} of ${rows.length} reviewed`,
    ...(unsaved ? [`${unsaved} unsaved`] : []),
  ].join(" · ");
}

function state(row) {
  if (draftOf(row.id)) return "unsaved edit";
  if (row.pending) return row.reviewed_by.length ? "partly done" : "to do";
  return row.reviewed_by.length ? `done by a ${row.reviewed_by[0]}` : "not queued";
}
