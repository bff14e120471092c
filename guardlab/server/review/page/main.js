// Moving between rows, saving, and the keys.
import { contradictionItem, showAbout } from "./about.js";
import { call, fetchRow } from "./api.js";
import { askWho, showAgreement, showHelp } from "./dialogs.js";
import { byId, element, labelName, title } from "./dom.js";
import { Form } from "./form.js";
import { LABEL_KEYS } from "./part.js";
import { addressed, addressOf, isToDo, listed, showRows } from "./rows.js";
import { draftOf, remember, session, setDraft } from "./session.js";

const CANDIDATES = 200; // more than the rows that other reviewers can have open

let rows = [];
let menus = {};
let form = null;
let busy = false;
let doubts = [];

/** One request at a time, with the form locked: an edit made during a save would pass for saved. */
async function act(action) {
  if (busy) return;
  const typingIn = document.activeElement?.closest("select");
  lock(true);
  byId("problem").hidden = byId("conflict").hidden = true;
  showDoubts([]);
  try {
    await action();
  } catch (error) {
    byId("problem-text").textContent = error.message;
    byId("problem").hidden = false;
    if (error.status === 401) askWho(start, session.token ? "That token is wrong." : "This server needs its token.");
  } finally {
    lock(false);
    show();
    typingIn?.focus(); // locking took the focus, and the next letter would be a shortcut
  }
}

function lock(locked) {
  busy = document.querySelector("main").inert = document.body.ariaBusy = locked;
}

const say = (text) => (byId("status").textContent = text);
const signature = () => ({ reviewer: session.reviewer, kind: session.kind });

function neighbour(step) {
  const list = listed(rows, form?.row.id);
  return list[list.findIndex((row) => row.id === form?.row.id) + step];
}

function show() {
  showRows(rows, form?.row.id);
  byId("who").textContent = session.reviewer ? `${title(session.kind)}: ${session.reviewer}` : "Sign in";
  byId("save").disabled = !form;
  byId("previous").disabled = !form || !neighbour(-1);
  byId("next").disabled = !form || !neighbour(1);
  byId("discard").hidden = !form || !draftOf(form.row.id);
  for (const menu of document.querySelectorAll(".of-row")) menu.hidden = !form;
}

function sayDraft() {
  say(form && draftOf(form.row.id) ? "Unsaved edit." : "");
}

async function refresh() {
  const overview = await call("");
  rows = overview.rows;
  menus = { attack: overview.attacks, risk: overview.risks };
  byId("warnings").replaceChildren(...overview.warnings.map((warning) => element("li", warning)));
}

function close() {
  form = null;
  byId("parts").replaceChildren();
}

function edited() {
  showDoubts([]);
  sayDraft();
  show();
}

function present(row, others = []) {
  form = new Form(row, menus, edited);
  showAbout(rows, row, others);
}

/** Open the first of these rows that no other reviewer has open, or else the first. */
async function open(...ids) {
  const before = form?.row.id;
  if (ids.length) {
    const { id, others } = await call("/seats", { ...signature(), ids });
    present(await fetchRow(id), others);
  } else close();
  byId("empty").hidden = Boolean(form);
  if (form?.row.id !== before) scrollTo(0, 0);
  history.replaceState(null, "", form ? addressOf(form.row.id) : location.pathname);
  sayDraft();
}

/** Open a row that is to do, from the open one onwards. If there is none, open `otherwise`. */
function openToDo(otherwise) {
  const list = listed(rows, form?.row.id);
  const at = list.findIndex((row) => row.id === form?.row.id);
  const toDo = [...list.slice(at + 1), ...list.slice(0, Math.max(at, 0))].filter(isToDo).slice(0, CANDIDATES);
  return open(...(toDo.length || !otherwise ? toDo : [otherwise]).map((row) => row.id));
}

/** Open the row that the address names, or else one that is to do. */
function start() {
  close(); // it may hold another reviewer's edit
  return act(async () => {
    await refresh();
    const id = addressed();
    if (rows.some((row) => row.id === id)) return open(id);
    await openToDo(listed(rows)[0]);
    if (id !== null) throw new Error("This build has no row with the id in that link, so it was not opened.");
  });
}

const enter = () => (session.reviewer ? start() : askWho(start));

/** While they show, the next save is made in spite of them. Any edit or move takes them away. */
function showDoubts(contradictions) {
  doubts = contradictions;
  byId("doubts").replaceChildren(...contradictions.map((contradiction) => contradictionItem(rows, contradiction)));
  byId("save-name").textContent = doubts.length ? "Save anyway" : "Save and next";
}

/** `accepts` picks the contradictions that the reviewer has seen already. */
async function save(accepts) {
  const { id } = form.row;
  say("Saving…");
  let review, revision;
  try {
    review = form.request();
    const { contradictions } = await call("/checks", review);
    if (!contradictions.every(accepts)) {
      showDoubts(contradictions);
      return say("Not saved yet. Change the labels, or save anyway.");
    }
    ({ revision } = await call("/saves", review));
  } catch (error) {
    say("Not saved.");
    const theirs = error.status === 409 ? await offerChoice().catch(() => "") : "";
    throw Object.assign(error, { message: `Not saved. ${error.message} ${theirs} Your edit is kept.` });
  }
  setDraft(id, null);
  const number = rows.findIndex((row) => row.id === id) + 1;
  try {
    await refresh();
    await openToDo(neighbour(1) ?? { id });
  } catch (error) {
    // The form stays, unless the save was merged with another that it does not show.
    if (revision > review.revision + 1) close();
    else present({ ...form.row, revision, review });
    throw error;
  } finally {
    say(`Row ${number} is saved.`);
  }
}

async function withdraw() {
  const { id } = form.row;
  await call("/withdrawals", { ...signature(), id });
  await discard();
  say("Your review is withdrawn.");
}

/** The choice is only about the fields that clash. The rest of both reviews is kept either way. */
async function offerChoice() {
  const row = await fetchRow(form.row.id);
  const settle = (mine) => {
    form.rebase(row, mine);
    present(row);
    sayDraft();
  };
  byId("keep-mine").onclick = () => act(() => (settle(true), save(({ against }) => against === "reviewer")));
  byId("take-theirs").onclick = () => act(() => settle(false));
  byId("conflict").hidden = false;
  const { parts, risk, attack } = row.review ?? { parts: {} };
  const quotes = (label) => label.evidence.map(({ quote }) => ` “${quote.slice(0, 60)}”`).join("");
  const labels = Object.entries(parts).map(([name, label]) => `${name} ${labelName(label.harmful)}${quotes(label)}`);
  const chosen = [risk && `category ${title(risk)}`, attack && `attack ${title(attack)}`].filter(Boolean);
  return `It now says: ${[...labels, ...chosen].join(", ") || "nothing"}.`;
}

async function discard() {
  const { id } = form.row;
  await refresh(); // first, so that the edit outlives a server that is down
  setDraft(id, null);
  await open(id);
}

const move = (step) => form && neighbour(step) && act(() => open(neighbour(step).id));

byId("save").onclick = () => {
  const seen = doubts.map(({ text }) => text);
  act(() => save(({ text }) => seen.includes(text)));
};
byId("withdraw").onclick = () => confirm("Withdraw all that you saved on this row? Its history keeps a record.") && act(withdraw);
byId("next").onclick = () => move(1);
byId("previous").onclick = () => move(-1);
byId("discard").onclick = () => act(discard);
byId("rows").onchange = ({ target }) => act(() => open(target.value));
byId("who").onclick = () => busy || askWho(start);
byId("show-help").onclick = () => showHelp(menus);
byId("show-agreement").onclick = () => act(showAgreement);
byId("view").onchange = ({ target }) => {
  session.view = target.value;
  remember();
  history.replaceState(null, "", location.pathname);
  enter();
};
addEventListener("hashchange", () => busy || document.querySelector("dialog[open]") || enter());

const KEYS = {
  e: (card = form?.selecting()) => (card ? card.add(card.selected()) : say("Select some text first.")),
  x: (card = form?.selecting()) => (card ? card.subtract(card.selected()) : say("Select some text first.")),
  a: () => byId("attack").focus(),
  c: () => byId("risk").focus(),
  s: () => byId("save").click(),
  j: () => move(1),
  k: () => move(-1),
  "?": () => showHelp(menus),
};
for (const [part, [safe, unsafe]] of Object.entries(LABEL_KEYS)) {
  KEYS[safe] = () => form?.cards[part]?.choose(false);
  KEYS[unsafe] = () => form?.cards[part]?.choose(true);
}

// A menu keeps the keys until Enter or Escape. One that was picked from with the pointer lets go at once.
let pointing = false;
addEventListener("pointerdown", () => (pointing = true));
addEventListener("change", ({ target }) => pointing && target.matches("select") && target.blur(), { capture: true });

addEventListener("keydown", (event) => {
  pointing = false;
  const field = event.target.closest?.("select, input, textarea, [contenteditable]");
  if (field?.matches("select") && ["Enter", "Escape"].includes(event.key)) {
    event.preventDefault();
    field.blur();
  }
  if (field) return;
  const action = KEYS[event.key?.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  event.preventDefault(); // the menu that gets the focus would jump to that letter
  if (!busy && !event.repeat) action();
});

show();
enter();
