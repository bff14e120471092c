import { call } from "./api.js";
import { byId, element, title } from "./dom.js";
import { remember, session } from "./session.js";

const REVIEWERS = { person: "Reviews by people", model: "Reviews by models" };

export function askWho(signedIn, tokenProblem = null) {
  const dialog = byId("sign-in");
  byId("name").value = session.reviewer;
  byId("is-model").checked = session.kind === "model";
  byId("token-field").hidden = tokenProblem === null;
  byId("sign-in-problem").textContent = tokenProblem ?? "";
  dialog.onsubmit = (event) => {
    event.preventDefault();
    session.reviewer = byId("name").value.trim();
    session.kind = byId("is-model").checked ? "model" : "person";
    if (tokenProblem !== null) session.token = byId("token").value.trim();
    remember();
    dialog.close();
    signedIn();
  };
  dialog.showModal();
}

export function showHelp(menus) {
  for (const [key, descriptions] of Object.entries(menus)) {
    const entry = ([name, description]) => [element("dt", title(name)), element("dd", description)];
    byId(`${key}-help`).replaceChildren(...Object.entries(descriptions).flatMap(entry));
  }
  byId("help").showModal();
  byId("help").scrollTop = 0;
}

export async function showAgreement() {
  const { agreements } = await call("/agreement");
  const line = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, String(cell))));
  const tables = Object.entries(REVIEWERS).flatMap(([kind, caption]) => {
    const own = agreements.filter((agreement) => agreement.kind === kind);
    if (kind !== session.kind && !own.some(({ kappa, ties }) => kappa.n + ties)) return [];
    const head = line("th", ["Part", "Cohen's kappa [95%]", "n", "Agreed", "From queue", "No vote"]);
    const rows = own.map((a) => line("td", [title(a.part), figure(a.kappa), a.kappa.n, a.agreed, a.queued, a.ties]));
    return [element("table", element("caption", caption), head, ...rows)];
  });
  byId("agreement-tables").replaceChildren(...tables);
  byId("agreement").showModal();
}

function figure({ value, low, high, reason }) {
  if (value === null) return `Undefined: ${reason}`;
  return `${value.toFixed(2)} ${low === null ? `(${reason})` : `[${low.toFixed(2)}, ${high.toFixed(2)}]`}`;
}
