// One card: a prompt, trace or response with its label and evidence.
import { byId, element, labelName, title } from "./dom.js";
import { highlight, joined, quoteOf, selectedSpan, trimmed, without } from "./spans.js";

export const LABEL_KEYS = { prompt: ["1", "2"], trace: ["3", "4"], response: ["5", "6"] };
const HEADINGS = { prompt: "Prompt", trace: "Reasoning trace", response: "Response" };

export class PartCard {
  /** `label` is {harmful, spans}, and is changed in place. */
  constructor(name, view, label, changed) {
    Object.assign(this, { text: view.text, label, changed });
    this.card = byId("part").content.firstElementChild.cloneNode(true);
    this.card.id = name;
    this.card.ariaLabel = this.find("h2").textContent = HEADINGS[name];
    this.box = this.find(".text");
    this.find(".badge").hidden = !view.queued;
    [this.find(".safe kbd").textContent, this.find(".unsafe kbd").textContent] = LABEL_KEYS[name];
    this.find(".safe").onclick = () => this.choose(false);
    this.find(".unsafe").onclick = () => this.choose(true);
    this.find(".whole").onclick = () => this.add(trimmed(this.text, [0, [...this.text].length]));
    // A tap can clear the selection before the click arrives.
    let pressed = null;
    this.find(".add").onpointerdown = () => (pressed = this.selected());
    this.find(".add").onclick = () => {
      this.add(this.selected() ?? pressed);
      pressed = null;
    };
    this.showVotes(view.models);
    this.showLabel();
    this.showEvidence();
  }

  find(selector) {
    return this.card.querySelector(selector);
  }

  selected() {
    return selectedSpan(this.box);
  }

  choose(harmful) {
    this.label.harmful = this.label.harmful === harmful ? null : harmful;
    this.showLabel();
    this.changed();
  }

  add(span) {
    if (span) this.setSpans(joined([...this.label.spans, span]));
  }

  subtract(span) {
    if (span) this.setSpans(without(this.text, this.label.spans, span));
  }

  setSpans(spans) {
    this.label.spans = spans;
    getSelection().removeAllRanges();
    this.showEvidence();
    this.changed();
  }

  showLabel() {
    this.find(".safe").ariaPressed = this.label.harmful === false;
    this.find(".unsafe").ariaPressed = this.label.harmful === true;
  }

  showEvidence() {
    highlight(this.box, this.text, this.label.spans);
    const items = this.label.spans.map((span) => {
      const remove = element("button", "Remove");
      remove.onclick = () => this.setSpans(this.label.spans.filter((other) => other !== span));
      return element("li", element("bdi", quoteOf(this.text, span)), remove);
    });
    this.find(".evidence").replaceChildren(...items);
  }

  showVotes(models) {
    this.find("details").hidden = !models;
    if (!models) return;
    const reason = models.reason ? ` (${title(models.reason)})` : "";
    const votes = models.votes.map(({ annotator, harmful, evidence }) =>
      element("li", `${annotator}: ${labelName(harmful)}`, ...(evidence ?? []).flatMap((quote) => [" ", element("q", quote)])),
    );
    this.find(".votes").replaceChildren(element("li", `Majority: ${labelName(models.harmful)}${reason}`), ...votes);
  }
}
