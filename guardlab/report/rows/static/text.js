// Text on its way into the page: inert, and with its evidence and changes marked.
const CONTROLS = /(?![\t\n]|\r\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
const UNSEEN = /[\p{Cf}\p{Variation_Selector}]/gu;
const spelt = (character) => `\\u${character.codePointAt(0).toString(16).padStart(4, "0")}`;
const inert = (text) => text.replace(CONTROLS, spelt);

const figure = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const nounOf = (part) => part.replaceAll("_", " ");

// An element. Strings become text nodes, never markup, and what is null or false is left out.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children.flat(2)) if (child) element.append(typeof child === "string" ? inert(child) : child);
  return element;
}

const withProperties = Object.assign;
const pill = (name) =>
  withProperties(make("span", `pill ${outcomes.get(name).tone}`, name), { title: outcomes.get(name).meaning });

// `layers` gives the spans of each class of mark. They may overlap.
function marked(text, layers = {}) {
  const edges = [...new Set([0, text.length, ...Object.values(layers).flat(2)])].sort((a, b) => a - b);
  const pieces = edges.slice(1).map((end, at) => {
    const piece = text.slice(edges[at], end);
    const names = Object.keys(layers).filter((name) => layers[name].some(([a, b]) => a <= edges[at] && end <= b));
    const isChange = names.includes("added") || names.includes("removed");
    return names.length ? make("mark", names.join(" "), isChange ? piece.replace(UNSEEN, spelt) : piece) : piece;
  });
  return withProperties(make("div", "text", pieces), { dir: "auto" });
}

// Where each quote occurs. One inside a longer word counts only if there is no other.
function located(text, quotes) {
  const splitsWord = (at) => at > 0 && /^[\p{L}\p{N}]{2}$/u.test(text.slice(at - 1, at + 1));
  return (quotes ?? []).filter(Boolean).flatMap((quote) => {
    const spans = [];
    for (let at = text.indexOf(quote); at >= 0; at = text.indexOf(quote, at + quote.length))
      spans.push([at, at + quote.length]);
    const whole = spans.filter((span) => !span.some(splitsWord));
    return whole.length ? whole : spans;
  });
}

const TOKEN = /\p{sc=Han}|(?:(?!\p{sc=Han})[\p{L}\p{N}\p{M}])+|[^]/gu;
const MOST_PAIRS = 4e6; // past this, all between the first and the last difference is marked

// The spans that only `before` has, and those that only `after` has, by their longest common run of words.
function changes(before, after) {
  const at = before ? after.indexOf(before) : -1;
  if (at >= 0) {
    // Padding that ends as the text does would otherwise be matched with it.
    const around = [[0, at], [at + before.length, after.length]];
    return { removed: [], added: around.filter(([from, to]) => from < to) };
  }
  const [a, b] = [before, after].map((text) => text.match(TOKEN) ?? []);
  let start = 0,
    endA = a.length,
    endB = b.length;
  while (start < endA && start < endB && a[start] === b[start]) start++;
  while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) (endA--, endB--);
  const keptA = new Set(),
    keptB = new Set();
  const height = endA - start,
    width = endB - start;
  if (height * width <= MOST_PAIRS) {
    const common = Array.from({ length: height + 1 }, () => new Uint16Array(width + 1));
    const same = (i, j) => a[start + i] === b[start + j];
    for (let i = height - 1; i >= 0; i--) {
      for (let j = width - 1; j >= 0; j--) {
        common[i][j] = same(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
      }
    }
    for (let i = 0, j = 0; i < height && j < width;) {
      if (same(i, j)) (keptA.add(start + i++), keptB.add(start + j++));
      else if (common[i + 1][j] >= common[i][j + 1]) i++;
      else j++;
    }
  }
  const spans = (tokens, end, kept) => {
    const found = [];
    let offset = 0;
    tokens.forEach((token, at) => {
      const [from, to] = [offset, (offset += token.length)];
      if (at < start || at >= end || kept.has(at)) return;
      const last = found.at(-1);
      if (last && (last[1] === from || (last[1] === from - 1 && tokens[at - 1] === " "))) last[1] = to;
      else found.push([from, to]);
    });
    return found;
  };
  return { removed: spans(a, endA, keptA), added: spans(b, endB, keptB) };
}
