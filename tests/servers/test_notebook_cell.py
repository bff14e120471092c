"""A result's HTML inside a page that is styled as a notebook is."""

from pathlib import Path

import pytest

from guardlab.report.document import Finding, Headline, Report, Table
from guardlab.report.notebook import as_cell
from tests.browser import browser, new_page  # noqa: F401

pytestmark = pytest.mark.server

REPORT = Report(
    title="Choose: <i>logs</i>",
    verdict=Finding("Use it.", "good"),
    headlines=[Headline("0", "more rows to label")],
    key_table=Table("Rows", ["candidate"], [["a"]]),
)
HOST = """<!doctype html>
<style>body { color: #123 } .output :is(td, th) { text-align: right; color: red }</style>
<body><h1>Theirs</h1><p class="note bad">Theirs</p><table><tr><td>1</td></tr></table><div class="output"></div>"""
STYLES = """() => [...document.querySelectorAll("html, body, body > :not(.output), body > table td")].map(it =>
    ["color", "background", "font", "margin", "padding", "colorScheme"].map(key => getComputedStyle(it)[key]))"""


@pytest.mark.parametrize("system", ["light", "dark"])
def test_it_follows_the_notebooks_theme_and_styles_nothing_else(new_page, system):  # noqa: F811
    page = new_page()
    page.emulate_media(color_scheme=system)
    page.set_content(HOST)
    before = page.evaluate(STYLES)
    page.locator(".output").evaluate("(it, cell) => it.innerHTML = cell", as_cell(REPORT, Path("report.html")))
    assert page.evaluate(STYLES) == before
    assert page.locator(".guardlab h1").inner_text() == REPORT.title

    def brightness(selector, key):
        colour = page.locator(selector).evaluate("(it, key) => getComputedStyle(it)[key]", key)
        return sum(map(int, colour.removeprefix("rgb(").removesuffix(")").split(","))) / 3

    for is_light in (True, False):
        page.evaluate("it => document.body.dataset.jpThemeLight = it", is_light)
        contrast = brightness(".guardlab", "backgroundColor") - brightness(".guardlab td", "color")
        assert contrast * (1 if is_light else -1) > 180
