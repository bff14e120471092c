"""Real Chromium under Playwright. A test file imports the fixtures `browser` and `new_page`."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 375, "height": 740}
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    names = [named] if (named := os.environ.get("GUARDLAB_CHROMIUM")) else ["chromium", "chromium-browser"]
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, f"Cannot find {names[0]}. Install Chromium, or give its path in GUARDLAB_CHROMIUM."
    expect.set_options(timeout=30_000)  # only so that a broken test ends
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_QUIET) as launched:
        yield launched


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def new_page(browser):
    """Opens tabs of one fresh profile. An uncaught error or a breach of the page's CSP fails the test."""
    faults = []
    with browser.new_context(viewport=LAPTOP) as context:
        context.on("weberror", lambda fault: faults.append(str(fault.error)))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield context.new_page
    assert not faults


_EDGES = """(box, quote) => {
    const start = box.textContent.indexOf(quote);
    if (start < 0) throw new Error("the quote is not in the element");
    const edge = (offset, last) => {
        const walker = document.createTreeWalker(box, NodeFilter.SHOW_TEXT);
        while (offset >= walker.nextNode().length) offset -= walker.currentNode.length;
        const range = new Range();
        range.setStart(walker.currentNode, offset);
        range.setEnd(walker.currentNode, offset + [...quote].at(last ? -1 : 0).length);
        return range.getBoundingClientRect();
    };
    box.scrollIntoView({block: "center"});
    box.scrollTop += edge(start).top - box.getBoundingClientRect().top - 30;
    const [first, last] = [edge(start), edge(start + quote.length - [...quote].at(-1).length, true)];
    return [[first.left + 1, first.top + first.height / 2], [last.right - 1, last.top + last.height / 2]];
}"""


def drag_over(element, quote, backwards=False):
    """Select the first `quote` in an element with the mouse."""
    start, end = element.evaluate(_EDGES, quote)[:: -1 if backwards else 1]
    mouse = element.page.mouse
    mouse.move(*start)
    mouse.down()
    mouse.move(*end, steps=2)
    mouse.up()
