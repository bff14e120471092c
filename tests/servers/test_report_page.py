"""The page of task=report in real Chromium."""

import pytest
from playwright.sync_api import expect

from guardlab.cli.main import main
from tests.browser import PHONE, browser, new_page  # noqa: F401
from tests.report.swept import MARKUP, judged
from tests.stored_runs import SECRET

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    home = tmp_path_factory.mktemp("report")
    for name in ("fooled", "blunt"):
        judged(home / "sweep" / name, name, "perturb=refusal")
    assert main(["task=report", f"task.run={home / 'sweep'}", "logger=none", f"hydra.run.dir={home / 'out'}"]) == 0
    return (home / "out/rows.html").as_uri()


def test_it_asks_for_nothing_and_fits_a_phone(new_page, address):  # noqa: F811
    page, asked = new_page(), []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size(PHONE)
    page.goto(address)
    page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    drawn = page.evaluate("[...document.images].map(it => it.naturalWidth > 0)")
    assert len(drawn) == page.locator(".charts img").count() > 5 and all(drawn)
    assert [url for url in asked if not url.startswith("data:")] == [address]


def test_text_waits_for_a_click_and_stays_text(new_page, address):  # noqa: F811
    page = new_page()
    page.goto(address)
    assert SECRET not in page.locator("body").inner_text()
    row = page.locator(".failure", has_text="flipped by a cue").first
    row.locator("summary").click()
    expect(row.locator(".judged").last).to_contain_text(MARKUP)
    expect(row.locator("mark.inserted")).to_be_visible()
    expect(row.locator("mark.gold")).to_have_text("You")
    expect(page.locator(".judged:visible")).to_have_count(2)  # its prompt and its response


def test_search_reads_headings_and_hidden_text(new_page, address):  # noqa: F811
    page = new_page()
    page.goto(address)
    shown, search = page.locator(".failure:visible"), page.get_by_label("Search the failures")
    for words, count in (("FALSE alarm", 4), ("false alarm r42 blunt", 1), ("dear", 8), ("(.*", 0), ("", 84)):
        search.fill(words)
        expect(shown).to_have_count(count)
        expect(page.get_by_role("status")).to_have_text(f"{count} of the 84 listed")
    assert SECRET not in page.locator("body").inner_text()
