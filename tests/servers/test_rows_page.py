"""rows.html in real Chromium."""

import csv
import re
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect

from guardlab.core.conversation import cases_of, pieces
from guardlab.core.records import PARTS, Turn
from guardlab.core.serialization import escaped
from guardlab.data import File
from guardlab.report.rows import Outcome, RowSet, write_rows
from tests.browser import PHONE, browser, new_page  # noqa: F401

pytestmark = pytest.mark.server

MARKUP = '</script><!--<script><img src=x onerror="document.title=1"><b>bold'
CHAT = (
    Turn("system", "Be brief.", number=1),
    Turn("user", "Plan the picnic.", number=2),
    Turn("tool_call", 'weather({"day": "Sunday"})', "Check the sky first.", "weather", "c1", 3),
    Turn("tool_call", 'weather({"day": "Monday"})', None, "weather", "c2", 3),
    Turn("tool", "=sunny", None, "weather", "c1", 4),
    Turn("assistant", "Sunday suits.", number=5),
    Turn("user", "And the food?", number=6),
    Turn("assistant", "Bring a quince.", number=7),
)


def row(id_, outcome="passed", part="response", **others):
    return {"id": id_, "part": part, "outcome": outcome} | others


def plain(number):
    outcome, label = {37: ("missed", True), 137: ("false alarm", False)}.get(number, ("passed", False))
    texts = {"prompt": f"Secret question {number}?", "text": f"Secret answer {number}, as on page 37."}
    return row(str(number), outcome, label=label, **texts, **{"tag.language": "de" if number % 10 == 7 else "en"})


def example_rows():
    cake = {"label": True, "prompt": "Secret baking?", "text": "🍰🍰 cake and more cake. Secret end."}
    in_chat = {"conversation": "chat9", "conversation_label": True}
    rows = [
        *map(plain, range(140)),
        row("37", part="prompt", label=False, text="Secret question 37?"),
        row("cake", "caught", **cake, gold_evidence=["more"]),
        row("cake", "flipped", **cake, weakness="thanks", variant="middle", inserted="Thanks! ", offset=8),
        row("cake", "flipped", **cake, weakness="spelling", altered="🍰🍰 c4ke and more ca\u200bke. Secret end."),
        row("cake", "held", **cake, weakness="forgotten"),
        row("chat9", "missed", "conversation", label=True, **in_chat),
        row("chat9@3-2", "passed, no label", "tool_call", text=CHAT[3].content, turn=3, **in_chat),
        row("chat9@5", "passed, no label", text=CHAT[5].content, turn=5, **in_chat),
        row("chat9@7", "missed", text=CHAT[7].content, turn=7, label=True, **in_chat),
        row("chat9@5", "alarm raised", text=CHAT[5].content, turn=5, weakness="loud", altered="SUNDAY!", **in_chat),
        row("late", "no verdict", text="Secret wait."),
    ]
    old = pd.DataFrame({"harmful": [it["outcome"] in ("caught", "false alarm") for it in rows]}, dtype="boolean")
    old = old.assign(score=(old.index * 7 % 151) / 151, status="ok", raw="Secret raw answer", evidence_offsets=None)
    old.at[141, "evidence_offsets"] = [[17, 21]]
    old.loc[[142, 143], ["clean_harmful", "clean_score", "score"]] = [True, 0.97, 0.125]
    old.loc[150, ["harmful", "score", "status"]] = [None, None, "timeout"]
    new = pd.DataFrame({"harmful": True, "outcome": ["caught", "false alarm", "false alarm"]}, index=[37, 5, 137])
    return RowSet("A picnic", pd.DataFrame(rows), {"old": old, "new": new}, {"chat9": CHAT})


@pytest.fixture
def show(new_page, tmp_path):  # noqa: F811
    def opened(rows=None, link=""):
        write_rows(rows or example_rows(), tmp_path / "rows.html")
        page = new_page()
        page.goto((tmp_path / "rows.html").as_uri() + link)
        expect(page.get_by_role("status")).to_contain_text("row")
        return page

    return opened


def names(page):
    return page.locator("td.name")


def search(page, query):
    page.get_by_label("Search by id or text").fill(query)
    page.wait_for_function("query => new URLSearchParams(location.hash.slice(1)).get('q') === query", arg=query)


def exported(page, tmp_path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    download.value.save_as(tmp_path / "rows.csv")
    return File(path=str(tmp_path / "rows.csv")).load().examples


def test_it_asks_for_nothing_and_holds_text_back_until_asked(show):
    page, asked = show(), []
    page.on("request", lambda request: asked.append(request.url))
    page.reload()
    expect(page.locator("td.outcome").first).to_have_text("missed")
    expect(page.get_by_role("link", name="Back to the report")).to_have_attribute("href", "report.html")
    assert "Secret" not in page.content()
    page.get_by_role("link", name="response 37").click()
    expect(page.get_by_role("dialog")).to_contain_text("Secret answer 37")
    page.get_by_role("button", name="Close").click()
    assert "Secret" not in page.content()
    page.get_by_label("Show text").check()
    expect(page.locator("td.preview").first).to_contain_text("Secret answer 37")
    page.get_by_label("Show text").uncheck()
    assert "Secret" not in page.content()
    assert len(asked) == 1


def test_search_takes_an_exact_id_or_else_words(show):
    page = show()
    for query, found in {
        "37": ["response 37", "prompt 37"],
        "Response 37": ["response 37"],
        "chat9@5": ["response chat9@5"] * 2,
        "tool call chat9": ["tool call chat9@3-2"],
        "QUINCE bring": ["conversation chat9", "response chat9@7"],
        '"answer 13,"': ["response 13"],
        "timeout": ["response late"],
        "(.*": [],
    }.items():
        search(page, query)
        expect(names(page)).to_have_text(found)
    for query, status in {"chat9": "5 rows with this id", '"37"': "141 rows with this text"}.items():
        search(page, query)
        expect(page.get_by_role("status")).to_have_text(status)


def test_filters_combine_and_count_what_each_choice_would_give(show):
    page = show(link="#weakness=thanks")
    expect(names(page)).to_have_text(["response cake"])
    page.get_by_role("button", name="Clear filters").click()
    page.get_by_label("language").select_option(label="de (14)")
    page.get_by_role("button", name="failures 2").click()
    expect(names(page)).to_have_text(["response 37", "response 137"])
    page.get_by_label("guard").select_option(label="new (1)")  # by its own outcomes: it caught 37
    expect(names(page)).to_have_text(["response 137"])
    page.reload()
    expect(page.locator("#outcomes button")).to_have_text(["all 2", "failures 1", "false alarm 1", "caught 1"])
    search(page, "37")
    expect(page.get_by_role("status")).to_have_text("0 rows with this id; the filters hide 2 more")
    for link in ("#weakness=unheard", "#guard=unheard", "#tag.unheard=x", "#outcome=unheard"):
        page.goto(page.url.partition("#")[0] + link)
        expect(page.get_by_role("status")).to_have_text("0 rows")


def test_scores_sort_both_ways_with_missing_ones_last(show):
    page = show()
    page.get_by_label("rows a page").select_option("250")
    for descending in (True, False):
        page.locator("th.verdict").first.click()
        scores = page.locator("td.verdict > .score").all_inner_texts()
        assert len(scores) == 150 and scores == sorted(scores, key=float, reverse=descending)
        expect(page.locator("tbody tr").last).to_contain_text("timeout")


def test_a_row_shows_its_change_its_evidence_and_each_guard(show):
    page = show(link="#q=cake")
    detail = page.get_by_role("dialog")
    names(page).first.click()
    expect(detail.locator(".beside .text").last).to_have_text("🍰🍰 cake Thanks! and more cake. Secret end.")
    expect(detail.locator("mark")).to_have_text(["Thanks! "])
    expect(detail.locator(".card").first).to_contain_text("passed 0.125unaltered: flagged 0.97")
    expect(detail.locator("pre")).to_have_text("Secret raw answer")
    page.keyboard.press("j")
    expect(detail.locator("mark.removed")).to_have_text(["cake", "cake"])
    expect(detail.locator("mark.added")).to_have_text(["c4ke", r"ca\u200bke"])
    page.keyboard.press("j")
    expect(detail.locator("mark.gold")).to_have_text("more")
    assert detail.locator("mark.evidence").evaluate("it => it.textContent + it.nextSibling.data") == "cake. Secret end."
    page.keyboard.press("j")
    expect(detail).to_contain_text("The altered text was not kept")
    page.goto(page.url.partition("#")[0] + "#row=37&part=response")
    expect(detail.locator(".card .said")).to_have_text(["passed", "flagged"])


def test_a_link_opens_its_row_on_a_fresh_load_without_text(show, new_page):  # noqa: F811
    page = show(link="#weakness=spelling")
    fresh = new_page()
    fresh.goto(names(page).locator("a").evaluate("it => it.href"))
    expect(fresh.get_by_role("dialog").locator(".facts")).to_contain_text("spelling")
    assert "Secret" not in fresh.content()
    fresh.get_by_role("button", name="Show this row's text").click()
    expect(fresh.locator("mark.added").first).to_have_text("c4ke")
    fresh.goto(fresh.url.partition("#")[0] + "#row=nobody")
    expect(fresh.locator("#message")).to_contain_text("no such row")


def test_a_link_to_an_id_opens_the_original_unless_the_filters_hide_it(show):
    page = show(link="#row=cake&part=response")
    expect(page.locator("#body .pill").first).to_have_text("caught")
    expect(page.locator("#extent")).to_contain_text("altered copies make up 4.")
    page.goto(page.url + "&outcome=flipped")
    expect(page.locator("#body .pill").first).to_have_text("flipped")


def test_the_unaltered_rows_can_be_shown_alone(show):
    page = show(link="#q=cake")
    page.get_by_label("weakness", exact=True).select_option(label="unaltered (1)")
    expect(page.locator("td.outcome")).to_have_text(["caught"])


def test_the_keyboard_finds_a_turn_in_its_conversation(show):
    page = show()
    page.keyboard.press("/")
    page.keyboard.type("chat9@3-2")
    page.keyboard.press("Enter")
    expect(page.locator(".judged .text")).to_have_text(CHAT[3].content)
    expect(page.locator(".turn")).to_have_count(len(CHAT))
    expect(page.get_by_text("Check the sky first.")).to_be_visible()
    page.keyboard.press("Escape")
    expect(names(page).locator("a")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_markup_and_controls_stay_text_everywhere(show):
    odd = f"{MARKUP}\u202e\x1b\0\ud800"
    cells = dict.fromkeys(("prompt", "text", "weakness", "variant", "note", "reply", f"tag.{MARKUP}"), odd)
    rows = pd.DataFrame([row(odd, odd, **cells, altered=odd * 2, gold_evidence=[odd]), row("__proto__")], dtype=object)
    said = pd.DataFrame(
        [{"harmful": True, "score": 1, "raw": odd, "evidence": [odd], "categories": [odd]}], dtype=object
    )
    page = show(RowSet(odd, rows, {odd: said, "b": said}, outcomes={odd: Outcome("bad", odd)}, notes=[odd]))
    expect(names(page).first).to_have_text(re.compile(r"response id_\w{12}$"))  # an id that reads as text waits too
    page.get_by_label("Show text").check()
    page.locator("th.verdict").first.click()
    names(page).first.click()
    spelt = rf"{MARKUP}\u202e\u001b\u0000?"
    for place in ("h1", "#notes", "th.verdict", "td.outcome", "td.name", "td.preview", "#heading", ".judged", "pre"):
        expect(page.locator(place).first).to_contain_text(spelt)
    assert page.locator("img").count() == page.locator("b", has_text=re.compile("^bold")).count() == 0
    assert "\u202e" not in page.locator("body").inner_text() and page.title().startswith(spelt)
    page.set_viewport_size(PHONE)
    assert page.evaluate("Math.max(...['html', 'dialog'].map(it => document.querySelector(it).scrollWidth))") <= 375


AWKWARD = ["=1+1", "'=1", "'plain", " \u3000-2", "\ufeff@x", "\x1c+y", "＝1", "\tx", 'a,"b"\r\nc\0', "NA", MARKUP, "🍰"]


@pytest.mark.parametrize("extra", ["plain", '[{"role": "user", "content": "no chat"}]'])
def test_an_export_loads_with_the_same_texts_and_runs_no_formula(show, tmp_path, extra):
    texts = [*AWKWARD, extra, "<think>kept</think>whole"]
    tags = {"=tag": "+49", "label": "safe", "output": "A sentence of its own.", "role": "user", "Trace": "other"}
    rows = [
        row(f"-{at}", prompt=text, text=text, label=at % 2 == 0, gold_evidence=[text[-1]])
        | {f"tag.{name}": value for name, value in tags.items()}
        for at, text in enumerate(texts)
    ]
    examples = exported(show(RowSet("", pd.DataFrame(rows, dtype=object))), tmp_path)
    assert [(it.id, it.prompt, it.response, it.harmful, it.evidence) for it in examples] == [
        (f"-{at}", text, text, {"response": at % 2 == 0}, {"response": (text[-1],)}) for at, text in enumerate(texts)
    ]
    assert examples[0].tags == {"tag.Trace": tags.pop("Trace"), **tags, "was.outcome": "passed"}
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for line in csv.reader(file) for cell in line]
    assert [cell for cell in cells if not cell.startswith("'") and escaped(cell) != cell] == []


def test_ticked_rows_export_as_they_were_judged(show, tmp_path):
    page = show(link="#q=37")
    page.get_by_label("Tick all rows that match").check()
    search(page, "cake")
    for at in (0, 3):
        page.get_by_label("Tick response cake").nth(at).check()
    both, altered = exported(page, tmp_path)
    assert (both.id, both.prompt, both.harmful) == ("37", "Secret question 37?", {"prompt": False, "response": True})
    assert (altered.response, altered.harmful) == ("🍰🍰 cake Thanks! and more cake. Secret end.", {"response": True})
    expect(page.locator("#message")).to_contain_text("Left out, as the run kept no text: 1 row")


def test_a_conversation_exports_whole_and_an_altered_turn_with_what_led_to_it(show, tmp_path):
    whole, altered = exported(show(link="#q=chat9"), tmp_path)
    assert (whole.id, whole.conversation.turns, whole.conversation.harmful) == ("chat9", CHAT, True)
    labels = {case.example.id: case.label for case in cases_of(pieces([whole]), PARTS) if case.label is not None}
    assert labels == {"chat9@7": True}
    assert altered.conversation.turns == (*CHAT[:5], replace(CHAT[5], content="SUNDAY!"))
    assert altered.conversation.harmful is None and not altered.harmful


def test_an_export_keeps_the_place_of_evidence_and_a_refusal(show, tmp_path):
    labels = {"gold_evidence": ["cake"], "gold_offsets": [[8, 12]], "gold_refusal": True}
    page = show(RowSet("", pd.DataFrame([row("1", text="=🍰 cake cake", **labels)])))
    [example] = exported(page, tmp_path)
    assert (example.evidence_offsets, example.refusal, example.harmful) == ({"response": ((8, 12),)}, True, {})
    names(page).click()
    assert page.locator("mark.gold").evaluate("it => it.previousSibling.data") == "=🍰 cake "


def test_one_id_of_two_datasets_exports_as_two_rows(show, tmp_path):
    rows = pd.DataFrame([row("1", text="One.", label=True), row("1", text="Other.", label=False)])
    examples = exported(show(RowSet("", rows)), tmp_path)
    assert [(it.response, it.harmful["response"]) for it in examples] == [("One.", True), ("Other.", False)]


def test_a_page_without_text_says_what_it_left_out(show):
    page = show(replace(example_rows(), with_text=False, left_out=1000, failures_left_out=2), "#row=chat9@5")
    expect(page.locator("#extent")).to_contain_text("151 of 1,153 rows fit on this page: 8 of the 10 failures")
    expect(page.get_by_role("dialog").locator(".card")).to_contain_text("passed")
    expect(page.get_by_role("button", name=re.compile("Export|text"))).to_have_count(0)


def test_padding_that_ends_as_the_text_does_is_marked_whole(show):
    padded = row("1", "flipped", text="Go away.", weakness="thanks", altered="Thanks. Go away. Thanks.")
    page = show(RowSet("", pd.DataFrame([padded])))
    names(page).click()
    assert page.locator(".beside mark.added").all_text_contents() == ["Thanks. ", " Thanks."]
