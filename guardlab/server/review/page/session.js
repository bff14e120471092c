// What this tab remembers across reloads: the reviewer, the token and unsaved edits. It holds no row text.
const KEY = "guardlab-review-1";

export const session = { reviewer: "", kind: "person", token: "", view: "queue", drafts: {}, ...stored() };

function stored() {
  try {
    return JSON.parse(sessionStorage.getItem(KEY));
  } catch {
    return null;
  }
}

export function remember() {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(session));
  } catch {
    // With storage off, edits still last until the page is left, and the browser asks before that.
  }
}

// One reviewer's edit must never be saved under another's name.
const draftKey = (id) => JSON.stringify([session.kind, session.reviewer, id]);

export const draftOf = (id) => session.drafts[draftKey(id)];

export function setDraft(id, edit) {
  if (edit) session.drafts[draftKey(id)] = edit;
  else delete session.drafts[draftKey(id)];
  remember();
}

addEventListener("beforeunload", (event) => {
  if (Object.keys(session.drafts).length) event.preventDefault();
});
