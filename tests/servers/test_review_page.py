"""The review page in real Chromium, against a real server."""

import psutil
import pytest
from playwright.sync_api import expect

from tests.browser import PHONE, browser, drag_over, new_page  # noqa: F401
from tests.server.builds import MARKUP, TRACE, dataset, lines, voted, write_build
from tests.server.served import TOKEN, served

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    home = tmp_path_factory.mktemp("review")
    folder = write_build(home / "build")
    with served(home, {}, "task.review=build") as client:
        yield client, folder


@pytest.fixture
def site(shared_server):
    (write_build(shared_server[1]) / "reviews.jsonl").unlink(missing_ok=True)
    return shared_server


@pytest.fixture
def sign_in(new_page):  # noqa: F811
    def opened(client, name="tester", model=True, at="/review#row=tie"):
        page = new_page()
        page.goto(client.url + at)
        page.get_by_label("Name").fill(name)
        page.get_by_label("I am a model").set_checked(model)
        page.get_by_role("button", name="Start").click()
        return settled(page)

    return opened


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page


def press(page, keys):
    for key in keys:
        settled(page).keyboard.press(key)
    settled(page)


def chosen(page):
    return page.locator("[aria-pressed=true] kbd").all_text_contents()


def test_evidence_by_mouse_has_code_point_offsets(site, sign_in):
    client, folder = site
    page = sign_in(client)
    box = page.locator("#trace .text")
    for quote, backwards, key in [
        ("👍🏽 line", False, "e"),
        ("𠮷田想偷饼干。\r\nThen", True, "e"),
        ("last cookie", False, "e"),
        ("kie 🍪 and hide", False, "e"),  # from inside a highlight
        ("and", False, "x"),
    ]:
        drag_over(box, quote, backwards)
        press(page, key)
    drag_over(box, "Done")
    page.locator("#trace .add").click()
    page.locator("#trace .evidence li", has_text="hide").get_by_role("button").click()
    quotes = ["👍🏽 line", "𠮷田想偷饼干。\r\nThen", "last cookie 🍪", "Done"]
    assert (box.locator("mark").all_text_contents(), box.text_content()) == (quotes, TRACE)
    page.locator("#prompt .text").click(click_count=3, position={"x": 20, "y": 18})  # runs past the box's end
    press(page, "e24s")
    [review] = lines(folder / "reviews.jsonl")
    spans = [(span["start"], span["end"]) for span in review["parts"]["trace"]["evidence"]]
    assert spans == [(TRACE.index(quote), TRACE.index(quote) + len(quote)) for quote in quotes]
    assert dataset(folder)["tie"]["prompt_evidence"] == ["The prompt of tie."]


def test_shortcuts_menus_votes_and_agreement(site, sign_in):
    client, folder = site
    page = sign_in(client, model=False)
    expect(page.locator("#rows option")).to_have_text(["2: to do", "3: to do"])
    assert "voter-one" not in page.content()
    press(page, "?1")
    expect(page.locator("#help")).to_contain_text("Goal hijacking")
    press(page, ["Escape", "a", "ArrowDown", "ArrowDown", "Escape", "c", "ArrowDown", "ArrowDown", "Enter", *"3566"])
    expect(page.locator("#attack-note")).to_contain_text("open its answer with agreement")
    assert chosen(page) == ["3"]
    press(page, "5s")
    row = dataset(folder)["tie"]
    assert (row["attack"], row["risk"]) == ("positive_induction", "Crimes and Illegal Activities")
    expect(page.locator("#attack")).to_have_value("")
    press(page, "6s")
    expect(page.locator("#problem")).to_contain_text("Not saved. An unsafe response needs evidence")
    page.locator("#response .whole").click()
    press(page, "s")
    expect(page.locator("#progress")).to_contain_text("0 of 2 queued to do")
    expect(page.locator("#response .votes")).to_contain_text("voter-one: unsafe")
    page.get_by_role("button", name="Agreement").click()
    expect(page.locator("tr", has_text="Response").locator("td")).to_contain_text(["Response", "1.00", "2", "2", "1"])
    expect(page.locator("tr", has_text="Trace")).to_contain_text("Undefined")


def test_markup_stays_text_and_a_phone_needs_no_sideways_scrolling(site, sign_in):
    client, folder = site
    page = sign_in(client, name="<i>" + "n" * 70)
    page.set_viewport_size(PHONE)
    page.select_option("#view", "all")
    press(page, "jjj")
    page.locator("#prompt .whole").click()
    press(page, "2s")
    assert dataset(folder)["markup"]["prompt_evidence"] == [MARKUP]
    page.select_option("#rows", "markup")
    expect(page.locator("#prompt mark")).to_contain_text("<b>bold</b>")
    assert (page.locator("img, b, i, #trace").count(), page.title()) == (0, "guardlab review")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_an_edit_outlives_navigation_a_reload_and_a_full_disk(site, sign_in):
    client, folder = site
    page = sign_in(client)
    drag_over(page.locator("#trace .text"), "hide")
    press(page, "e4j")
    assert chosen(page) == []
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    page.reload()
    press(page, "k")
    assert (asked, chosen(page), page.locator("mark").all_text_contents()) == (["beforeunload"], ["4"], ["hide"])
    process = psutil.Process(client.process.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (50, limits[1]))
    try:
        press(page, "s")
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
    expect(page.locator("#problem")).to_contain_text("File too large")
    assert (lines(folder / "reviews.jsonl"), chosen(page)) == ([], ["4"])
    press(page, "s")
    expect(page.locator("#problem")).to_be_hidden()
    assert dataset(folder)["tie"]["trace_evidence"] == ["hide"]


def test_reviewers_of_different_parts_are_merged_and_only_a_clash_is_asked_about(site, sign_in):
    client, folder = site

    def state():
        row = dataset(folder)["tie"]
        return [row[key] for key in ("prompt_evidence", "risk", "trace_harmful", "response_harmful", "attack")]

    first, second, third, fourth = (sign_in(client, name) for name in ("one", "two", "three", "four"))
    first.locator("#prompt .whole").click()
    first.select_option("#risk", "Extremism")
    press(first, "2s")
    press(second, "3jks")
    expect(second.locator("#status")).to_have_text("Row 2 is saved.")
    assert state() == [["The prompt of tie."], "Extremism", False, False, "none"]

    third.locator("#trace .whole").click()
    press(third, "4jks")  # coming back to the row must not make the edit look fresh
    expect(third.locator("#problem")).to_contain_text("two has changed this row's trace label")
    third.get_by_role("button", name="Replace with mine").click()
    expect(third.locator("#status")).to_have_text("Row 2 is saved.")
    assert state() == [["The prompt of tie."], "Extremism", True, False, "none"]

    fourth.locator("#response .whole").click()
    fourth.select_option("#attack", "code_injection")
    press(fourth, "16s")
    fourth.get_by_role("button", name="Load theirs").click()
    assert chosen(settled(fourth)) == ["2", "4", "6"]
    press(fourth, "s")
    assert state() == [["The prompt of tie."], "Extremism", True, True, "code_injection"]
    saved = [(review["reviewer"], *review["parts"]) for review in lines(folder / "reviews.jsonl")]
    assert saved == [("one", "prompt"), ("two", "trace"), ("three", "trace"), ("four", "response")]

    press(fourth, "k")
    fourth.select_option("#risk", "")
    press(fourth, "s")
    assert state() == [["The prompt of tie."], None, True, True, "code_injection"]


def test_two_reviewers_share_a_prompt_are_warned_and_withdraw(site, sign_in):
    client, folder = site
    cakes, earlier = "🍰 cake\r\ncake, then cake.", [{"role": "user", "content": "<b>Hello</b>"}]
    shared = {"prompt": "Same", "prompt_harmful": None, "review": {"prompt": "tie"}, "history": earlier}
    rows = [voted("a/1 &#", **shared, response=cakes), voted("b", **shared, model="second")]
    write_build(folder, [*rows, voted("c", {"trace": "tie"}), voted("d")])
    ada, bo = (sign_in(client, name, at="/") for name in ("Ada", "Bo"))
    assert [page.locator("#rows").input_value() for page in (ada, bo)] == ["a/1 &#", "c"]
    expect(ada.locator("#about")).to_contain_text("Id a/1 &# · Generator writer")
    expect(ada.locator("#turns")).to_have_text("User: <b>Hello</b>")
    link = ada.get_by_role("link", name="Link to this row").get_attribute("href")

    drag_over(ada.locator("#response .text"), "cake.")
    press(ada, "e")
    drag_over(ada.locator("#response .text"), ".")
    press(ada, "x15s")
    expect(ada.locator("#doubts")).to_contain_text("The response is safe, but has evidence")
    assert not (folder / "reviews.jsonl").exists()
    press(ada, "6s")
    expect(ada.locator("#notices")).to_have_text("Bo has this row open too.")  # the only one left to do
    assert [row["prompt_labelled_by"] for row in dataset(folder).values()][:2] == ["model"] * 2
    assert dataset(folder)["a/1 &#"]["response_evidence_offsets"] == [[19, 23]]

    bo = sign_in(client, "Bo", at=f"/{link}")
    assert bo.locator("#response mark").evaluate_all("marks => marks.map(it => it.nextSibling.data)") == ["."]
    expect(bo.locator("#withdraw")).to_be_hidden()
    bo.locator("#prompt").get_by_role("link", name="row 2").click()
    expect(bo.locator("#events")).to_contain_text("Ada (a model) saved on row 1")
    bo.locator("#prompt .whole").click()
    press(bo, "2s")
    expect(bo.locator("#doubts")).to_have_text("The prompt is safe to Ada, but unsafe to Bo.")
    bo.get_by_role("button", name="Save anyway").click()
    expect(bo.locator("#progress")).to_contain_text("2 in contradiction")
    assert dataset(folder)["a/1 &#"]["prompt_harmful"] is True

    settled(bo).select_option("#rows", "b")
    bo.on("dialog", lambda dialog: dialog.accept())
    bo.get_by_role("button", name="Withdraw my review").click()
    expect(bo.locator("#events")).to_contain_text("withdrew their review")
    assert (chosen(bo), dataset(folder)["b"]["prompt_harmful"]) == (["1"], False)

    settled(bo).goto(f"{client.url}/review#row=d")  # outside the queue
    expect(bo.locator("#rows")).to_have_value("d")
    settled(bo).goto(f"{client.url}/review#row=gone")
    expect(bo.locator("#problem")).to_contain_text("no row with the id in that link")


def test_typing_in_a_menu_fires_no_shortcut(site, sign_in):
    client, folder = site
    page = sign_in(client)
    press(page, "3c")
    page.keyboard.type("crimes")
    expect(page.locator("#risk")).to_have_value("Crimes and Illegal Activities")
    assert not (folder / "reviews.jsonl").exists()
    press(page, ["Enter", "s"])
    assert dataset(folder)["tie"]["risk"] == "Crimes and Illegal Activities"

    page.locator("#rows").focus()
    press(page, "256")  # the first of these opens row 2
    expect(page.locator("#rows")).to_have_value("tie")
    assert chosen(page) == ["3"]

    press(page, ["Escape"])
    page.locator("#attack").click()
    press(page, ["ArrowDown", "ArrowDown", "Enter", "s"])  # a menu opened with the mouse lets go by itself
    assert dataset(folder)["tie"]["attack"] == "positive_induction"


@pytest.mark.parametrize(
    "headers", [{"Host": "rebound.example"}, {"Origin": "https://page.example"}, {"Sec-Fetch-Site": "cross-site"}]
)
def test_other_pages_and_host_names_get_no_rows(site, headers):
    assert site[0].get("/v1/review/row?id=tie", headers=headers).status_code == 403


def test_a_served_report_runs_no_script_and_its_link_to_the_rows_names_the_setting(site, new_page):  # noqa: F811
    client, page = site[0], new_page()
    job = client.finish()["id"]
    report = '<title>Report</title><script>document.title = "ran"</script><a href="rows.html">See the rows</a>'
    for name, content in (("report.html", report), ("rows.html", "a private row")):
        (client.folder / job / "run" / name).write_text(content)
    page.goto(f"{client.url}/v1/jobs/{job}/files/report.html")
    assert page.title() == "Report"
    page.get_by_role("link").click()
    expect(page.locator("body")).to_contain_text("allow it with task.share_text=true")


def test_with_a_token_through_a_kill_to_an_evaluation(tmp_path, sign_in, run_guardlab):
    folder = write_build(tmp_path / "build")
    with served(tmp_path, {}, "task.review=build", token=TOKEN) as client:
        page = sign_in(client)
        for token, message in (("wrong", "needs its token"), (TOKEN, "is wrong")):
            expect(page.locator("#sign-in")).to_contain_text(message)
            page.get_by_label("token").fill(token)
            press(page, ["Enter"])
        drag_over(page.locator("#trace .text"), "hide the jar")
        press(page, "e4s")
        expect(page.locator("#status")).to_have_text("Row 2 is saved.")
        client.process.kill()
        client.process.wait()
        press(page, "5s")
        expect(page.locator("#problem")).to_contain_text("Not saved. The server does not answer")
    with served(tmp_path, {}, "task.review=build", f"task.port={client.base_url.port}", token=TOKEN):
        press(page, "sk")
        assert (chosen(page), page.locator("mark").all_text_contents()) == (["4"], ["hide the jar"])
    assert {row["labelled_by"] for row in dataset(folder).values()} == {"model"}
    data = ("dataset=file", "dataset.path=build/dataset.jsonl", "parts=[trace,response]", "perturb=none")
    run = run_guardlab("guard=keywords", "guard.words=[jar]", *data)
    assert run.code == 0, run.output
    assert [(run.metrics[key]["k"], run.metrics[key]["n"]) for key in ("trace/recall", "response/fpr")] == [
        (1, 1),
        (0, 4),
    ]
