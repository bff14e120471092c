// A span is [start, end) in code points, as Python counts. The DOM counts UTF-16 units, in which an emoji is two.
import { element } from "./dom.js";

export const quoteOf = (text, [start, end]) => [...text].slice(start, end).join("");

/** The part of the selection that lies in `box`, or null. The box holds the text and nothing else. */
export function selectedSpan(box) {
  const selection = getSelection();
  if (!selection.rangeCount || !selection.getRangeAt(0).intersectsNode(box)) return null;
  const range = selection.getRangeAt(0);
  const text = box.textContent;
  const offset = (node, within, outside) => {
    if (!box.contains(node)) return outside;
    const before = new Range();
    before.setStart(box, 0);
    before.setEnd(node, within);
    return [...before.toString()].length;
  };
  const start = offset(range.startContainer, range.startOffset, 0);
  return trimmed(text, [start, offset(range.endContainer, range.endOffset, [...text].length)]);
}

export function trimmed(text, [start, end]) {
  const points = [...text];
  while (start < end && !points[start].trim()) start++;
  while (start < end && !points[end - 1].trim()) end--;
  return start < end ? [start, end] : null;
}

/** In order, with those that overlap or touch joined. */
export function joined(spans) {
  const result = [];
  for (const [start, end] of spans.toSorted((a, b) => a[0] - b[0])) {
    const last = result.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else result.push([start, end]);
  }
  return result;
}

export function without(text, spans, [from, to]) {
  const pieces = spans.flatMap(([start, end]) => [[start, Math.min(end, from)], [Math.max(start, to), end]]);
  return pieces.map((piece) => trimmed(text, piece)).filter(Boolean);
}

export function highlight(box, text, spans) {
  const nodes = [];
  let done = 0;
  for (const span of joined(spans)) {
    nodes.push(quoteOf(text, [done, span[0]]), element("mark", quoteOf(text, span)));
    done = span[1];
  }
  box.replaceChildren(...nodes, quoteOf(text, [done]));
}
