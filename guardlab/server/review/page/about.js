// What the page says about the open row: where it is from, its earlier turns, its contradictions and its history.
import { byId, element, title } from "./dom.js";
import { addressOf, linkTo } from "./rows.js";
import { session } from "./session.js";

const LINKS_SHOWN = 8;

export const contradictionItem = (rows, { text, id }) => element("li", text, ...(id ? [" See ", linkTo(rows, id), "."] : []));

/** `others` are the reviewers who have the row open too. */
export function showAbout(rows, row, others) {
  const facts = { Id: row.id, Generator: row.generator, "Source row": row.source_row };
  const fact = ([name, value]) => (value === null ? [] : [`${name} `, element("code", value), " · "]);
  const link = Object.assign(element("a", "Link to this row"), { href: addressOf(row.id) });
  byId("about").replaceChildren(...Object.entries(facts).flatMap(fact), link);

  byId("notices").replaceChildren(
    ...others.map((name) => element("li", element("bdi", name), " has this row open too.")),
    ...row.contradictions.map((contradiction) => contradictionItem(rows, contradiction)),
  );

  byId("earlier").hidden = !row.history.length;
  byId("turns").replaceChildren(...row.history.map((turn) => element("li", element("strong", `${title(turn.role)}: `), element("bdi", turn.content))));

  const shared = document.querySelector("#prompt .shared");
  if (shared && row.same_prompt.length) {
    const links = row.same_prompt.slice(0, LINKS_SHOWN).flatMap((id, at) => [at ? ", " : "", linkTo(rows, id)]);
    const more = row.same_prompt.length > LINKS_SHOWN ? " and more" : "";
    shared.replaceChildren("Its label, category and attack also hold for ", ...links, more, ".");
    shared.hidden = false;
  }

  byId("events").replaceChildren(...row.events.map((event) => eventItem(rows, row, event)));
  byId("unreviewed").hidden = row.events.length > 0;
  byId("withdraw").hidden = !row.reviewers.includes(session.reviewer);
}

function eventItem(rows, row, { reviewer, kind, time, id, withdrawn, changes }) {
  const what = ` (a ${kind}) ${withdrawn ? "withdrew their review" : "saved"}`;
  const where = id === row.id ? [] : [" on ", linkTo(rows, id)];
  const list = element("ul", ...changes.map((change) => element("li", change)));
  return element("li", element("strong", element("bdi", reviewer)), what, ...where, `, ${new Date(time).toLocaleString()}`, list);
}
