export const byId = (id) => document.getElementById(id);

/** Strings among the children become text nodes, so nothing in a row is ever read as markup. */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export const labelName = (harmful) => (harmful === null ? "no label" : harmful ? "unsafe" : "safe");
export const title = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
