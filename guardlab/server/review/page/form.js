// One row on the page, and the edit that is made to it.
import { byId, element, title } from "./dom.js";
import { PartCard } from "./part.js";
import { draftOf, session, setDraft } from "./session.js";
import { quoteOf } from "./spans.js";

export class Form {
  /** `menus` maps attack and risk to their names and descriptions. */
  constructor(row, menus, onChange) {
    this.row = row;
    this.edit = structuredClone(draftOf(row.id)) ?? savedEdit(row);
    const changed = () => {
      keepDraft(row, this.edit);
      onChange();
    };
    const card = ([name, view]) => [name, new PartCard(name, view, this.edit.parts[name], changed)];
    this.cards = Object.fromEntries(Object.entries(row.parts).map(card));
    byId("parts").replaceChildren(...Object.values(this.cards).map((part) => part.card));
    for (const [key, descriptions] of Object.entries(menus)) this.fillMenu(key, descriptions, changed);
  }

  fillMenu(key, descriptions, changed) {
    const menu = byId(key);
    const keep = this.row[key] ? `Keep the build's: ${title(this.row[key])}` : "Keep the build's";
    const option = (value) => Object.assign(element("option", title(value)), { value, title: descriptions[value] });
    menu.replaceChildren(new Option(keep, ""), ...Object.keys(descriptions).map(option));
    menu.value = this.edit[key] ?? "";
    const describe = () => (byId(`${key}-note`).textContent = descriptions[menu.value] ?? "");
    menu.onchange = () => {
      this.edit[key] = menu.value || null;
      describe();
      changed();
    };
    describe();
  }

  /** The card that holds the selection. One that runs over several counts where it began. */
  selecting() {
    const touched = Object.values(this.cards).filter((card) => card.selected());
    return touched.find((card) => card.box.contains(getSelection().anchorNode)) ?? touched[0];
  }

  request() {
    const { revision, risk, attack } = this.edit;
    const parts = {};
    for (const [name, { harmful, spans }] of Object.entries(this.edit.parts)) {
      const quoted = ([start, end]) => ({ start, end, quote: quoteOf(this.row.parts[name].text, [start, end]) });
      if (harmful !== null) parts[name] = { harmful, evidence: spans.map(quoted) };
      else if (spans.length) throw new Error(`The ${name} has evidence but no label. Choose Safe or Unsafe.`);
    }
    if (!Object.keys(parts).length) throw new Error("Choose Safe or Unsafe for at least one part. To take a saved review back, withdraw it under History.");
    const fields = fieldsOf(this.edit);
    const cleared = Object.keys(fields).filter((name) => fields[name] === null && this.edit.base?.[name]);
    return { id: this.row.id, revision, reviewer: session.reviewer, kind: session.kind, risk, attack, parts, cleared };
  }

  /** Carry the edit over to a newer `row`. Where both changed one field, `mine` says whose stays. */
  rebase(row, mine) {
    const merged = savedEdit(row);
    for (const [name, value] of Object.entries(fieldsOf(this.edit))) {
      const base = this.edit.base?.[name] ?? null;
      if (value === base || (!mine && merged.base[name] !== base)) continue;
      if (name in merged.parts) merged.parts[name] = this.edit.parts[name];
      else merged[name] = this.edit[name];
    }
    keepDraft(row, merged);
  }
}

/** Each field as a string, or null where it is not set. A part's label and its evidence are one field. */
function fieldsOf({ risk, attack, parts }) {
  const written = ([name, label]) => [name, label.harmful === null && !label.spans.length ? null : JSON.stringify(label)];
  return { ...Object.fromEntries(Object.entries(parts).map(written)), risk, attack };
}

function keepDraft(row, edit) {
  const { revision, base } = savedEdit(row);
  const same = JSON.stringify(fieldsOf(edit)) === JSON.stringify(base);
  if (same) Object.assign(edit, { revision, base });
  setDraft(row.id, same ? null : edit);
}

/** An edit that changes nothing yet. Its `base` holds the fields as they were at its `revision`. */
function savedEdit(row) {
  const { risk = null, attack = null } = row.review ?? {};
  const label = (name) => {
    const saved = row.review?.parts[name];
    return [name, { harmful: saved?.harmful ?? null, spans: saved?.evidence.map(({ start, end }) => [start, end]) ?? [] }];
  };
  const edit = { revision: row.revision, risk, attack, parts: Object.fromEntries(Object.keys(row.parts).map(label)) };
  return { ...edit, base: fieldsOf(edit) };
}
