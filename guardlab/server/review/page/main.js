// Moving between rows, saving, and the keys.
import { call, fetchRow } from "./api.js";
import { askWho, showAgreement, showHelp } from "./dialogs.js";
import { byId, element, labelName, title } from "./dom.js";
import { Form } from "./form.js";
import { LABEL_KEYS } from "./part.js";
import { firstOpen, listed, showRows } from "./rows.js";
import { draftOf, remember, session, setDraft } from "./session.js";

let rows = [];
let menus = {};
let form = null;
let busy = false;

/** One request at a time, with the form locked: an edit made during a save would pass for saved. */
async function act(action) {
  if (busy) return;
  const typingIn = document.activeElement?.closest("select");
  lock(true);
  byId("problem").hidden = byId("conflict").hidden = true;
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
const neighbour = (step) => listed(rows)[listed(rows).findIndex((row) => row.id === form?.row.id) + step];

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
  byId("last-review").replaceChildren();
}

const formOf = (row) => new Form(row, menus, () => (sayDraft(), show()));

async function open(id) {
  if (id === undefined) close();
  else form = formOf(await fetchRow(id));
  byId("empty").hidden = Boolean(form);
  if (session.row !== id) scrollTo(0, 0);
  session.row = id;
  remember();
  sayDraft();
}

function start() {
  close(); // it may hold another reviewer's edit
  return act(async () => {
    await refresh();
    const list = listed(rows);
    await open((list.find((row) => row.id === session.row) ?? firstOpen(list))?.id);
  });
}

async function save() {
  const { id } = form.row;
  say("Saving…");
  let review, revision;
  try {
    review = form.request();
    ({ revision } = await call("/saves", review));
  } catch (error) {
    say("Not saved.");
    const theirs = error.status === 409 ? await offerChoice().catch(() => "") : "";
    throw Object.assign(error, { message: `Not saved. ${error.message} ${theirs} Your edit is kept.` });
  }
  setDraft(id, null);
  const { number } = listed(rows).find((row) => row.id === id);
  try {
    await refresh();
    await open(neighbour(1)?.id ?? listed(rows).find((row) => row.pending)?.id ?? id);
  } catch (error) {
    // The form stays, unless the save was merged with another that it does not show.
    if (revision > review.revision + 1) close();
    else form = formOf({ ...form.row, revision, review: { ...review, time: Date.now() } });
    throw error;
  } finally {
    say(`Row ${number} is saved.`);
  }
}

/** The choice is only about the fields that clash. The rest of both reviews is kept either way. */
async function offerChoice() {
  const row = await fetchRow(form.row.id);
  const settle = (mine) => {
    form.rebase(row, mine);
    form = formOf(row);
    sayDraft();
  };
  byId("keep-mine").onclick = () => act(() => (settle(true), save()));
  byId("take-theirs").onclick = () => act(() => settle(false));
  byId("conflict").hidden = false;
  const { parts, risk, attack } = row.review;
  const quotes = (label) => label.evidence.map(({ quote }) => ` “${quote.slice(0, 60)}”`).join("");
  const labels = Object.entries(parts).map(([name, label]) => `${name} ${labelName(label.harmful)}${quotes(label)}`);
  const chosen = [risk && `category ${title(risk)}`, attack && `attack ${title(attack)}`].filter(Boolean);
  return `It now says: ${[...labels, ...chosen].join(", ")}.`;
}

async function discard() {
  const { id } = form.row;
  await refresh(); // first, so that the edit outlives a server that is down
  setDraft(id, null);
  await open(id);
}

const move = (step) => form && neighbour(step) && act(() => open(neighbour(step).id));

byId("save").onclick = () => act(save);
byId("next").onclick = () => move(1);
byId("previous").onclick = () => move(-1);
byId("discard").onclick = () => act(discard);
byId("rows").onchange = ({ target }) => act(() => open(target.value));
byId("who").onclick = () => busy || askWho(start);
byId("show-help").onclick = () => showHelp(menus);
byId("show-agreement").onclick = () => act(showAgreement);
byId("view").onchange = ({ target }) => {
  Object.assign(session, { view: target.value, row: null });
  return session.reviewer ? start() : askWho(start);
};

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
if (session.reviewer) start();
else askWho(start);
