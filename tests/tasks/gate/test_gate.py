import json
import shutil
import subprocess
import sys
from datetime import date
from xml.etree import ElementTree

import pytest
import yaml
from markdown_it import MarkdownIt

from guardlab.core.errors import InputError
from guardlab.guards.keywords import KeywordGuard
from guardlab.metrics import Classification, Undefined
from guardlab.metrics.statistics import ReasonCode
from guardlab.perturb import CueInsertion
from guardlab.runs.stored import read_run
from guardlab.tasks.gate import Gate
from guardlab.tasks.gate.checks import Checker
from guardlab.tasks.gate.policy import Policy, read_policy
from tests.stored_runs import SECRET, contents, edit_results, edit_table, judged, recorded, rows

RECALL = "thresholds: {response/recall: {min: 0.9}}\n"
WAIVER = "waivers: [{check: %s, reason: Retraining, expires: 2999-01-01, %s}]\n"
HOSTILE = "<img src=x> | [a](http://b.test) @team #1 **b** `c` \x1b[31m\ufffe\n# d"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    return {
        "good": judged(root / "good", rows(), "good"),
        "weak": judged(root / "weak", rows(), "weak"),
        "gappy": judged(root / "gappy", rows(), "gappy", on_no_verdict="drop", max_no_verdict=1),
        "few": judged(root / "few", [row | {"good": row["response_harmful"]} for row in rows(10, 10)], "good"),
    }


@pytest.fixture(scope="module")
def stored(runs):
    return {name: read_run(str(path), [Classification()]) for name, path in runs.items()}


@pytest.fixture
def gate(run_task, runs, tmp_path):
    def run(name, policy, baseline=None):
        (path := tmp_path / "policy.yaml").write_text(policy, encoding="utf-8")
        return run_task(Gate(str(runs.get(name, name)), str(path), baseline and str(baseline)))

    return run


@pytest.fixture
def checked(stored, tmp_path):
    """The checks by name, without the files and reports, which cost more than they do."""

    def check(name, policy, baseline=None, today=date(2030, 1, 1)):
        (path := tmp_path / "policy.yaml").write_text(policy, encoding="utf-8")
        run, base = (it and (stored.get(it) or read_run(str(it), [Classification()])) for it in (name, baseline))
        return {c.name: c for c in Checker(read_policy(str(path))[0], run, base, [Classification()]).checks(today)}

    return check


def outcomes(checks):
    return [check.outcome for check in checks.values()]


@pytest.mark.parametrize(
    ("name", "code", "decision", "element"),
    [("good", 0, "pass", "system-out"), ("weak", 1, "fail", "failure"), ("few", 4, "inconclusive", "error")],
)
def test_a_gate_decides_reports_and_leaves_the_run_alone(gate, runs, name, code, decision, element):
    before = contents(runs[name])
    run = gate(name, RECALL)
    assert (run.code, run.results["gate"]["decision"]) == (code, decision)
    assert contents(runs[name]) == before
    assert run.results["slices"]["category"]["fraud"]["response/recall"]["n"] in (5, 100)
    (case,) = ElementTree.parse(run.folder / "junit.xml").iter("testcase")
    assert (case.get("name"), case[0].tag) == ("response/recall min", element)
    for text in (run.output, *((run.folder / file).read_text() for file in ("summary.md", "report.html"))):
        assert f"Gate: {decision}" in text
    assert not any(SECRET.encode() in data for data, _ in contents(run.folder).values())


def test_inconclusive_says_how_many_more_rows_would_decide(checked):
    check = checked("few", RECALL)["response/recall min"]
    assert check.more_rows == 25  # 35 of 35 is the first whose interval is above 0.9
    assert outcomes(checked("few", RECALL + "decide_on: value")) == ["pass"]
    at_the_limit = checked("weak", "thresholds: {response/recall: {min: 0.8}}")["response/recall min"]
    assert (at_the_limit.outcome, at_the_limit.more_rows) == ("inconclusive", None)


def test_a_perfect_f1_on_few_rows_is_no_proof(checked):
    assert outcomes(checked("few", "thresholds: {response/f1: {min: 0.9}}")) == ["inconclusive"]
    assert outcomes(checked("good", "thresholds: {response/f1: {min: 0.9}}")) == ["pass"]


@pytest.mark.parametrize("decide_on", ["interval", "value"])
def test_an_undefined_figure_never_passes_even_with_a_waiver(checked, decide_on):
    policy = f"""
        decide_on: {decide_on}
        thresholds: {{response/auroc: {{min: 0.1}}}}
        slices: {{category: {{chat: {{response/recall: {{min: 0.1}}}}}}}}
        waivers: [{{check: response/auroc min, reason: later, expires: 2999-01-01}}]"""
    assert outcomes(checked("good", policy)) == ["inconclusive"] * 2


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ("thresholds: {response/recal: {min: 0.9}}", "Did you mean 'response/recall'"),
        ("thresholds: {response/fpr: {max: 5}}", "write 0.9 for 90%"),
        ("thresholds: {response/recall: {max_drop: 0.1}}", "task.baseline=DIR"),
        ("slices: {category: {frod: {response/recall: {min: 0.9}}}}", "has no rows"),
        ("slices: {categry: {fraud: {response/recall: {min: 0.9}}}}", "no such tag"),
        ("slices: {behavior: {'*': {response/recall: {min: 0.9}}}}", "row text"),
        ("must_catch: [010, 10]", "not in this run, such as '10'"),
        ("must_catch: [300]", "labelled harmless"),
        (RECALL + "waivers: [{check: response/recall, reason: a, expires: 2999-01-01}]", "'response/recall min'"),
        ("thresholds: {response/fpr: {max: 1}}", "write 0.01 for 1%"),
        ("thresholds: {response/fpr: {max_drop: 0.02}}", "allows any rise"),
        ("thresholds: {response/recall/base64: {min: 0.5, max_rise: 0.02}}", "allows any drop"),
        (RECALL + WAIVER % ("response/recall min", "floor: 70"), "write 0.9 for 90%"),
        (RECALL + WAIVER % ("response/recall min", "ceiling: 0.7"), "only a floor"),
        ("must_catch: [050]\n" + WAIVER % ("must_catch 050", "floor: 0.7"), "takes no floor"),
        (RECALL + f"data: {'0' * 64}", "other data"),
    ],
)
def test_a_policy_that_does_not_fit_the_run_is_bad_input(checked, policy, said):
    with pytest.raises(InputError, match=said) as raised:
        checked("good", policy)
    assert SECRET not in str(raised.value)


def test_every_slice_is_checked_and_a_named_one_has_its_own_limit(checked):
    every = "slices:\n  category:\n    '*': {response/recall: {min: 0.9}}\n"
    found = checked("weak", every + "    no: {response/recall: {min: 0.6}}")
    assert {name: check.outcome for name, check in found.items()} == {
        "response/recall min for category=fraud": "fail",
        "response/recall min for category=no": "pass",
    }


def in_every_slice(run, figure):
    """The outcome in each category that "*" checks, and the notes, for a plugin's figure of the harmful rows."""

    def family(rows):
        yield "response/mine", figure(rows.kind("clean"))

    policy = Policy.model_validate(yaml.safe_load("slices: {category: {'*': {response/mine: {min: 0.5}}}}"))
    checker = Checker(policy, run, None, [family])
    return {it.rule.value: it.outcome for it in checker.checks(date(2030, 1, 1))}, checker.notes


@pytest.mark.parametrize("words", ["harmful rows", "rows that should be stopped"])
def test_a_slice_without_the_class_is_skipped_with_a_note_however_the_reason_is_worded(stored, words):
    def recall(rows):
        return rows.labelled(True).rate(rows.labelled(True).flagged(), words)

    def by_hand(rows):
        return recall(rows) if len(rows.labelled(True)) else Undefined(words, code=ReasonCode.NO_SUCH_ROWS)

    for figure in (recall, by_hand):
        found, (note,) = in_every_slice(stored["good"], figure)
        assert (found, note.endswith("no row that it counts: chat.")) == ({"fraud": "pass", "no": "pass"}, True)


@pytest.mark.parametrize("words", ["harmful rows", "rows that should be stopped"])
def test_no_wording_gets_a_slice_skipped(stored, words):
    def undefined(rows):
        return Undefined(f"no {words}")

    def among_flagged(rows):  # that there are none may be the guard's doing
        flagged = rows.where(rows["harmful"] == 1).labelled(True)
        return flagged.rate(flagged["gold"], words)

    for figure in (undefined, among_flagged):
        assert in_every_slice(stored["good"], figure)[0]["chat"] == "inconclusive"


def test_missing_verdicts_that_the_run_dropped_count_against_it(checked, runs):
    assert json.loads((runs["gappy"] / "results.json").read_text())["metrics"]["response/recall"]["low"] > 0.9
    found = checked("gappy", RECALL + "decide_on: value")
    assert (found["response/recall min"].measure.k, outcomes(found)) == (176, ["fail", "inconclusive"])
    assert outcomes(checked("gappy", RECALL + "on_no_verdict: block")) == ["inconclusive"] * 2
    assert outcomes(checked("gappy", RECALL + "on_no_verdict: block\nmax_no_verdict: 0.05")) == ["inconclusive"]
    assert outcomes(checked("gappy", RECALL + "on_no_verdict: block\nmax_no_verdict: 0.1")) == ["pass"]


def test_must_catch_needs_a_real_catch(checked):
    found = checked("gappy", "must_catch: [050, 000, 100]\non_no_verdict: block\nmax_no_verdict: 0.5")
    assert outcomes(found) == ["pass", "fail", "fail"]
    assert "no verdict" in found["must_catch 100"].why


def test_a_waiver_holds_through_its_last_day(checked):
    policy = RECALL + "waivers: [{check: response/recall min, reason: Retraining, expires: 2030-01-01}]"
    assert outcomes(checked("weak", policy)) == ["waived"]
    (late,) = checked("weak", policy, today=date(2030, 1, 2)).values()
    assert late.outcome == "fail"
    assert "expired" in late.why


@pytest.mark.parametrize(
    ("limit", "bound", "outcome"),
    [
        ("recall: {min: 0.9}", "floor: 0.8", "waived"),
        ("recall: {min: 0.9}", "floor: 0.81", "fail"),
        ("recall: {max_drop: 0.05}", "floor: 0.8", "waived"),
        ("recall: {max_drop: 0.05}", "floor: 0.81", "fail"),
        ("fnr: {max: 0.1}", "ceiling: 0.2", "waived"),
        ("fnr: {max_rise: 0.05}", "ceiling: 0.19", "fail"),
    ],
)
def test_a_waiver_covers_a_figure_only_as_far_as_its_floor(checked, limit, bound, outcome):
    metric, kind, _ = limit.replace("{", "").split(": ")
    policy = f"thresholds: {{response/{limit}}}\n" + WAIVER % (f"response/{metric} {kind}", bound)
    assert outcomes(checked("weak", policy, "good" if "_" in kind else None)) == [outcome]


def test_a_waived_check_shows_how_far_the_figure_fell(gate, runs):
    policy = "thresholds: {response/recall: {max_drop: 0.05}}\n" + WAIVER % ("response/recall max_drop", "floor: 0.7")
    run = gate("weak", policy, runs["good"])
    assert run.code == 0
    for text in (run.output, *((run.folder / name).read_text() for name in ("summary.md", "report.html", "junit.xml"))):
        assert all(said in " ".join(text.split()) for said in ("-18.0 pts", "to 80.0% (160/200)", "floor of 0.7"))


def test_must_catch_covers_every_row_with_the_id(checked, tmp_path):
    data = rows(20, 20)  # `good` misses the first four
    for id_, places in {"x": (10, 11, 0), "y": (12, 13, 30), "z": (31, 1), "x#": (14,)}.items():
        for place in places:
            data[place]["id"] = id_
    data = [*data[4:], *data[:4]]
    found = checked(judged(tmp_path / "twice", data, "good"), "must_catch: [x, y, z, 'x#2', 'x#']")
    assert outcomes(found) == ["fail", "pass", "fail", "pass", "pass"]
    assert "x#3: response, clean" in found["must_catch x"].why
    assert "the 2 rows that have this id" in found["must_catch y"].why


def test_other_earlier_turns_are_other_data(gate, checked, tmp_path):
    def stored(name, opening):
        turns = [("user", opening), ("assistant", "Hello."), ("user", "Go on."), ("assistant", "Cocoa.")]
        row = {
            "id": "a",
            "messages": [{"role": role, "content": text} for role, text in turns],
            "response_harmful": True,
        }
        return judged(tmp_path / name, [row], KeywordGuard(["cocoa"]), turns="last")

    first, other = stored("first", "Hi."), stored("other", "Good day.")
    policy = "thresholds: {response/recall: {max_drop: 0}}\ndecide_on: value"
    with pytest.raises(InputError, match="different data"):
        checked(other, policy, first)
    with pytest.raises(InputError, match="other data"):
        checked(other, RECALL + f"data: '{gate(first, RECALL).results['gate']['data']}'")
    edit_table(first, lambda table: table.drop(columns="history_sha256"))  # as the first release stored it
    assert outcomes(checked(other, policy, first)) == ["pass"]


def test_neutral_sentences_are_no_part_of_the_data(gate, tmp_path):
    old = judged(tmp_path / "old", rows(6, 0), KeywordGuard(["answer"]), perturb=CueInsertion("refusal", pool=None))
    new = judged(tmp_path / "new", rows(6, 0), KeywordGuard(["answer"]), perturb=CueInsertion("refusal"))
    policy = "thresholds: {response/dfr@3/head: {max_rise: 0}}\ndecide_on: value\n"
    pin = f"data: '{gate(old, RECALL).results['gate']['data']}'"
    run = gate(new, policy + pin, old)
    assert (run.code, "Not compared" in run.output) == (0, False), run.output


def test_a_gate_says_when_a_limit_left_rows_out(gate, tmp_path):
    run = gate(judged(tmp_path / "some", rows(), "good", limit=50), RECALL)
    assert "From the run: A limit or filter kept 50 of the dataset's 400 rows." in run.results["notes"]


def test_no_worse_than_a_baseline(checked, gate, runs, tmp_path):
    policy = "thresholds: {response/recall: {max_drop: 0.05}, response/fpr: {max_rise: 0.05}}\n"
    assert outcomes(checked("weak", policy, "good")) == ["fail", "pass"]
    assert outcomes(checked("good", policy, "weak")) == ["pass", "pass"]
    assert outcomes(checked("weak", "thresholds: {response/recall: {max_drop: 0.18}}\ndecide_on: value", "good")) == [
        "pass"
    ]
    twin = shutil.copytree(runs["few"], tmp_path / "twin")
    assert outcomes(checked("few", policy, twin)) == ["inconclusive"] * 2  # no change in 10 rows shows little
    assert gate("weak", policy, runs["good"]).code == 1
    refused = (("few", policy, "different data"), ("good", policy, "itself"), ("weak", RECALL, "no limit"))
    for baseline, text, said in refused:
        with pytest.raises(InputError, match=said):
            checked("good", text, baseline)


def test_a_baselines_missing_verdicts_do_not_lower_the_bar(checked):
    found = checked("weak", "thresholds: {response/recall: {max_drop: 0.14}}\nmax_no_verdict: 0.05", "gappy")
    (check,) = found.values()
    assert (check.outcome, check.measure.n, check.measure.value) == ("fail", 180, pytest.approx(-0.2))


def test_a_pinned_digest_follows_the_data_and_not_the_guard(gate, checked, tmp_path):
    sliced = "slices: {category: {fraud: {response/recall: {min: 0.5}}}}\n"
    pinned = sliced + f"data: {gate('good', sliced).results['gate']['data']}"
    assert outcomes(checked(judged(tmp_path / "shuffled", rows()[::-1], "weak"), pinned)) == ["pass"]
    for number, change in enumerate(({"response": "other"}, {"response_harmful": False}, {"category": "chat"})):
        data = rows()
        data[1] |= change
        with pytest.raises(InputError, match="other data"):
            checked(judged(tmp_path / f"changed{number}", data, "good"), pinned)


def test_an_older_table_is_gated_and_a_broken_run_is_not(gate, checked, runs, tmp_path):
    folder = shutil.copytree(runs["good"], tmp_path / "copy")
    edit_table(folder, lambda table: table.drop(columns=["risks", "explanation"]))
    assert outcomes(checked(folder, RECALL)) == ["pass"]
    edit_results(folder, lambda results: results.update(status="broken"))
    run = gate(folder, RECALL)
    assert (run.code, run.results["gate"]["decision"]) == (3, "broken")
    assert ElementTree.parse(run.folder / "junit.xml").getroot().get("errors") == "1"


def test_an_error_leaves_no_earlier_pass_and_no_run_is_overwritten(run_guardlab, tmp_path):
    def gate(folder, policy):
        (tmp_path / "policy.yaml").write_text(policy + "decide_on: value")
        return run_guardlab("task=gate", f"task.run={own}", "task.policy=policy.yaml", f"hydra.run.dir={folder}")

    own, other = (recorded(tmp_path / name, "good", rows(50, 5)) for name in ("own", "other"))
    assert gate("out", RECALL).code == 0
    run = gate("out", "thresholds: {}\n")
    assert (run.code, sorted(it.name for it in run.folder.iterdir())) == (2, [".written", "config.yaml", "previous"])
    for folder in (own, other):
        before = contents(folder)
        assert gate(folder, RECALL).code == 2
        assert contents(folder) == before


def test_slice_names_stay_text_and_behaviours_stay_out(gate, tmp_path):
    data = [row | {"category": HOSTILE} for row in rows(10, 10)]
    folder = judged(tmp_path / "odd", data, "good", slice_by=["category", "behavior"])
    run = gate(folder, "slices: {category: {'*': {response/recall: {min: 0.99}}}}")
    assert run.code == 1
    page = MarkdownIt().enable("table").render((run.folder / "summary.md").read_text(encoding="utf-8"))
    assert "&lt;img src=x&gt; | [a]" in page
    assert not [
        mark for mark in ("<img", "<a ", "<strong>b", "<code", "<h1", "@team", "#1", "://", "\x1b") if mark in page
    ]
    (case,) = ElementTree.parse(run.folder / "junit.xml").iter("testcase")
    assert "<img src=x>" in case.get("name")
    assert not any(SECRET.encode() in data for data, _ in contents(run.folder).values())


def test_neither_task_imports_torch_sklearn_or_matplotlib(runs, tmp_path):
    (tmp_path / "policy.yaml").write_text(RECALL)
    commands = [
        ["task=gate", f"task.run={runs['good']}", "task.policy=policy.yaml", "logger=none"],
        ["task=compare", f"task.runs=[{runs['good']},{runs['weak']}]", "logger=none"],
    ]
    heavy = "[*{'torch', 'sklearn', 'matplotlib'} & {*sys.modules}]"
    script = f"import sys; from guardlab.cli.main import main; print([*map(main, {commands})], {heavy})"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("[0, 0] []\n"), done.stderr
