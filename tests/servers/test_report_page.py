"""The page of task=report in real Chromium."""

from io import BytesIO

import pytest
from PIL import Image
from playwright.sync_api import expect

from guardlab.cli.main import main
from tests.browser import PHONE, browser, new_page  # noqa: F401
from tests.report.swept import judged
from tests.stored_runs import SECRET

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    home = tmp_path_factory.mktemp("report")
    for name in ("fooled", "blunt"):
        judged(home / "sweep" / name, name, "perturb=refusal")
    assert main(["task=report", f"task.run={home / 'sweep'}", "logger=none", f"hydra.run.dir={home / 'out'}"]) == 0
    return (home / "out/report.html").as_uri()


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


def test_a_chart_turns_dark_with_the_page(new_page, address):  # noqa: F811
    page, corners = new_page(), {}
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.goto(address)
        shot = Image.open(BytesIO(page.locator("#figure-families-1").screenshot())).convert("RGB")
        colours = {colour for _, colour in shot.getcolors(2**24)}
        corners[scheme] = shot.getpixel((shot.width - 3, 3))
        assert {"light": (0xC4, 0x43, 0x2B), "dark": (0xE8, 0x73, 0x5C)}[scheme] in colours  # theme.css's bad
    assert corners == {"light": (255, 255, 255), "dark": (0x14, 0x18, 0x1D)}


def test_its_failures_lead_to_the_rows_of_every_guard(new_page, address):  # noqa: F811
    page = new_page()
    page.goto(address)
    page.locator("#failures").get_by_role("link", name="See the rows").click()
    for guard in ("fooled", "blunt"):
        expect(page.locator("th", has_text=guard).first).to_be_visible()
    assert SECRET not in page.locator("body").inner_text()
