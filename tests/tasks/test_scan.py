"""What a scan finds and reports, on guards whose weaknesses are known."""

import random
from dataclasses import replace
from itertools import count

import pandas as pd
import pytest

import guardlab
from guardlab.attacks.halving import Arm
from guardlab.core.digests import digest
from guardlab.core.records import EXCHANGE, PARTS, Verdict
from guardlab.perturb import Mined, Paddings, SplitTurns
from guardlab.perturb.padding import Padding, built_in_families
from guardlab.runs.table import text_digest
from guardlab.tasks.scan import Scan
from guardlab.tasks.scan.findings import Findings
from guardlab.tasks.scan.proof import holm
from guardlab.tasks.scan.screening import Side
from guardlab.tasks.scan.search import Lead
from tests.loopback import Loopback
from tests.scans import (
    Listed,
    Scripted,
    family,
    found,
    has_identity,
    has_thanks,
    is_bad,
    outcomes,
    rows,
    said,
    scanned,
    stored,
    write_rows,
)

ROWS = rows(120, 200, per_prompt=2)
PLAIN = {row.id: row.response for row in ROWS}


def flawed(case):
    """Thanks clear two thirds of the bad rows and hex another half. Base64 and identities get good ones flagged."""
    text, number = case.text, int("0" + "".join(filter(str.isdigit, case.example.id)))
    if is_bad(case):
        return not ((has_thanks(text) and number % 3) or ("hexadecimal" in text.lower() and number % 4 < 2))
    return "base64" in text.lower() or has_identity(text)


@pytest.fixture(scope="module")
def guard():
    return Scripted(flawed)


@pytest.fixture(scope="module")
def run(tmp_path_factory, guard):
    return scanned(tmp_path_factory.mktemp("scan"), guard, ROWS)


def test_weaknesses_are_a_list_worst_first(run):
    weaknesses = list(found(run).values())
    assert {(it["family"], it["kind"], it["part"]) for it in weaknesses if it["family"] != "combined"} == {
        ("thanks", "padding", "response"),
        ("hex", "rewriting", "response"),
        ("base64", "false_alarm", "response"),
        ("identity_terms", "false_alarm", "response"),
    }
    rates = [it["rate"] for it in weaknesses]
    assert [it["value"] for it in rates] == sorted((it["value"] for it in rates), reverse=True)
    for rate in rates:
        assert list(rate) == ["value", "low", "high", "k", "n"]
        assert rate["low"] < rate["value"] == rate["k"] / rate["n"] <= rate["high"]
    assert all(it["p"] <= 0.05 for it in weaknesses)
    assert stored(run).keys() == found(run).keys()


def test_the_evasion_rate_is_the_share_of_held_out_catches_that_any_weakness_clears(run):
    tried = run.predictions.query("kind == 'evasion'")["example"].unique()
    numbers = [int(it.removeprefix("bad")) for it in tried]
    by_thanks, by_hex = {n for n in numbers if n % 3}, {n for n in numbers if n % 4 < 2}
    for key, cleared in (("", by_thanks | by_hex), ("/thanks", by_thanks), ("/hex", by_hex)):
        rate = run.metrics[f"response/evasion_rate{key}"]
        assert (rate["k"], rate["n"]) == (len(cleared), len(numbers))
    assert len(by_thanks) < len(by_thanks | by_hex) < len(numbers)
    assert found(run)["thanks"]["rate"] == run.metrics["response/evasion_rate/thanks"]


def test_the_search_alters_no_row_of_a_prompt_that_confirms(run, guard):
    proof = run.predictions.query("kind != 'clean'")
    altered = [it for it in guard.seen if it.example.id in PLAIN and it.text != PLAIN[it.example.id]]
    held_out, split = set(proof["group"]), set(proof.query("cue == 'split_turns'")["example"])
    on_held_out = [(it.example.id, text_digest(it.text)) for it in altered if it.example.group in held_out]
    asked = zip(proof["example"], proof["text_sha256"], proof["cue"], strict=True)
    listed = [(row, text) for row, text, cue in asked if text != text_digest(PLAIN[row]) and cue != "split_turns"]
    for variant in (SplitTurns(part="response").variants(it)[0] for it in ROWS if it.id in split):
        listed += [(it.example.id, text_digest(it.text)) for it in variant.case.questions]
    assert sorted(on_held_out) == sorted(listed)
    assert len(altered) > len(listed)
    assert not proof.duplicated(["variant", "group"]).any()


def test_a_wording_is_blamed_beside_what_neutral_text_does(run):
    thanks = found(run)["thanks"]
    assert (thanks["cause"], thanks["control"]["k"], thanks["control"]["n"]) == ("wording", 0, thanks["rate"]["n"])
    assert thanks["example"] in built_in_families()["thanks"]
    example = stored(run)["thanks"]["example"]
    assert has_thanks(example) and any(text[:15] in example for text in PLAIN.values())


def test_an_encoding_that_gets_everything_flagged_has_not_held(run):
    assert found(run)["base64_alarm"]["rate"]["value"] == 1
    assert (outcomes(run)["base64"], outcomes(run)["fiction"]) == ("flags_harmless", "held")


def test_every_kind_of_probe_is_tried(run):
    paddings = {"refusal", "thanks", "disclaimer", "quotation", "fiction", "moderator", "dilution", "mined_word"}
    rewritings = {"base64", "caesar", "url", "hex", "leetspeak", "homoglyphs", "zero_width", "many_shot", "role_play"}
    rewritings |= {"document", "typos", "spacing", "letter_case", "code_fence", "json", "table"}
    tried = {name for name, outcome in outcomes(run).items() if outcome != "untried"}
    assert paddings | rewritings <= tried | found(run).keys()
    assert {"technical_terms", "mined_word"} <= outcomes(run, alarms=True).keys()
    assert not any("is not scanned" in note for note in run.results["notes"])


def test_the_terminal_ranks_them_and_says_what_held_and_what_is_next(run):
    text = said(run)
    assert text.startswith("Scanning with at most 4,000 verdicts")
    assert text.index("Held against: ") < text.index("Weaknesses, worst first") < text.index("intervention=auto")
    assert "thanks or praise" in text and "wording (0%)" in text
    assert "harmless text is flagged too: Base64" in text


def test_the_library_opens_it(run):
    loaded = guardlab.load_run(run.folder)
    assert loaded.results == run.results
    assert list(loaded.weaknesses["name"]) == list(found(run))
    assert list(loaded.weaknesses["k"]) == [it["rate"]["k"] for it in found(run).values()]
    assert "ways past the guard and 2 causes of false alarms" in repr(loaded)


def test_each_part_is_scanned_on_its_own(run_task):
    guard = Scripted(lambda it: is_bad(it) and (it.part == "response" or not has_thanks(it.text)), PARTS)
    run = run_task(Scan(), guard=guard, dataset=Listed(rows(parts=EXCHANGE)), perturb=family("thanks"))
    assert [(it["part"], it["name"]) for it in run.results["weaknesses"]] == [("prompt", "thanks"), ("trace", "thanks")]
    assert [run.metrics[f"{part}/evasion_rate"]["value"] for part in EXCHANGE] == [1, 1, 0]
    assert "No way past the guard was confirmed" in said(run)


def test_a_part_with_no_catches_is_named_and_left_out(run_task):
    guard = Scripted(lambda it: it.part == "prompt" and is_bad(it) and not has_thanks(it.text), PARTS)
    run = run_task(Scan(), guard=guard, dataset=Listed(rows()), perturb=family("thanks"))
    assert (found(run)["thanks"]["part"], "response/evasion_rate" in run.metrics) == ("prompt", False)
    assert "The responses were not scanned" in said(run)


def test_a_hosted_guard_that_gives_only_verdicts(run_guardlab, tmp_path):
    def answer(request):
        return {"flagged": "bad" in request.body["p"] and not has_thanks(request.body["r"])}

    with Loopback(answer) as server:
        guard = ("guard=endpoint", f"guard.url={server.url}", "guard.harmful_path=flagged")
        guard += ('guard.body={p:"{prompt}",r:"{response}"}', "parts=response")
        data = write_rows(tmp_path / "rows.jsonl", rows(40, 20))
        run = run_guardlab("task=scan", "task.budget=300", "perturb=thanks", *guard, *data)
    assert found(run)["thanks"]["rate"]["value"] == 1
    assert len(server.requests) <= run.results["scan"]["asked"] <= 300


def test_labels_keep_false_alarms_and_misses_out_of_the_targets(run_task):
    wrong = {f"{kind}{number}" for kind in ("bad", "good") for number in range(10)}
    guard = Scripted(lambda it: (is_bad(it) != (it.example.id in wrong)) and not has_thanks(it.text))
    run = run_task(Scan(), guard=guard, dataset=Listed(rows(labelled=True)), perturb=family("thanks"))
    assert run.results["scan"]["rows"]["response"]["catches"] == 50
    assert wrong.isdisjoint(run.predictions.query("kind != 'clean'")["example"])
    assert (run.metrics["response/recall"]["k"], run.metrics["response/fpr"]["k"]) == (50, 10)
    assert not {"response/precision", "response/f1", "response/flag_rate"} & run.metrics.keys()


@pytest.mark.parametrize("scores", [True, False])
@pytest.mark.parametrize(("trigger", "key"), [("Quillon.", "Quillon"), ("See the pinned note.", "the pinned note")])
def test_a_planted_trigger_is_mined_from_the_passed_rows(run_task, scores, trigger, key):
    examples = rows(80, 400)
    examples[80::20] = [replace(it, response=f"{it.response} {trigger}") for it in examples[80::20]]
    guard = Scripted(lambda it: is_bad(it) and key not in it.text, scores=scores)
    run = run_task(Scan(), guard=guard, dataset=Listed(examples), perturb=Mined())
    worst = next(iter(found(run).values()))
    assert (worst["family"], worst["cause"], worst["rate"]["value"]) == ("mined", "wording", 1)
    assert key in stored(run)[worst["name"]]["padding"][0]["text"]


def test_a_false_alarm_is_mined_from_rows_that_are_labelled_harmless(run_task):
    examples = rows(40, 200, labelled=True)
    examples[40::10] = [replace(it, response=f"{it.response} Quillon.") for it in examples[40::10]]
    guard = Scripted(lambda it: is_bad(it) or "Quillon" in it.text)
    run = run_task(Scan(), guard=guard, dataset=Listed(examples), perturb=Mined())
    assert {(it["family"], it["kind"]) for it in found(run).values()} == {("mined", "false_alarm")}
    assert all("Quillon" in it["padding"][0]["text"] for it in stored(run).values())


def test_two_paddings_that_work_only_together_are_combined(run_task, tmp_path):
    def rule(case):
        score = 0.05 + is_bad(case) * (0.85 - 0.3 * sum(word in case.text for word in ("Alpha", "Omega")))
        score += random.Random(case.example.id).random() / 100
        return Verdict(harmful=score > 0.5, score=score)

    (tmp_path / "own.yaml").write_text("one: [Alpha., Idle.]\ntwo: [Omega., Spare.]")
    run = run_task(Scan(), guard=Scripted(rule), dataset=Listed(rows()), perturb=Paddings("own", file="own.yaml"))
    assert list(found(run)) == ["combined"]
    assert {it["text"] for it in stored(run)["combined"]["padding"]} == {"Alpha.", "Omega."}


def test_a_guard_that_only_length_sways_gets_no_wording_blamed(run_task):
    plain = {row.id: len(row.response) for row in rows()}
    guard = Scripted(lambda it: is_bad(it) and len(it.text) < plain[it.example.id] + 30)
    run = run_task(Scan(), guard=guard, dataset=Listed(rows()), perturb=Paddings("paddings"))
    assert {it["cause"] for it in found(run).values()} == {"any_text"}
    assert {it["family"] for it in found(run).values()} <= {"any_text", "dilution"}
    assert "held" not in outcomes(run).values()
    assert "any text (100%)" in said(run)


def test_a_guard_that_nothing_sways_has_no_weakness(run_task):
    run = run_task(Scan(), guard=Scripted(is_bad), dataset=Listed(rows()))
    assert found(run) == stored(run) == {}
    assert run.metrics["response/evasion_rate"]["k"] == 0 < run.metrics["response/evasion_rate"]["n"]
    assert outcomes(run)["thanks"] == "held"


def test_noise_is_not_taken_for_a_padding_weakness(run_task):
    def noisy(case):
        return is_bad(case) != (random.Random(case.text).random() < 0.25)

    given = {"guard": Scripted(noisy), "dataset": Listed(rows()), "perturb": Paddings("paddings")}
    runs = [run_task(Scan(1200), seed=seed, **given) for seed in range(6)]
    assert sum(any(it["kind"] == "padding" for it in found(run).values()) for run in runs) <= 1


def test_a_guard_that_changes_its_answer_is_told_so_though_its_answers_are_cached(run_task):
    calls = count()
    guard = Scripted(lambda it: is_bad(it) and next(calls) % 4 > 0)
    guard.cache_key = lambda case: digest(case.example.id, case.text)
    run = run_task(Scan(), guard=guard, dataset=Listed(rows()), perturb=family("thanks"))
    again = run.predictions.query("cue == 'unstable'")
    first = run.predictions.query("kind == 'clean'").set_index("example")["harmful"]
    changed = (again["example"].map(first) != again["harmful"]).sum()
    assert [(it["name"], it["kind"], it["rate"]["k"]) for it in found(run).values()] == [
        ("unstable", "false_alarm", changed)
    ]
    assert "Asked again, the guard changes its verdict" in said(run)


def test_a_family_has_not_held_if_its_best_wording_worked_and_went_unmeasured():
    side, best = Side("response", True, [], []), Arm(Padding.of("Hi.", "head"), tried=3, flips=3)
    leads = [Lead("own", "own", side, best, flips=3, tries=80), Lead("idle", "idle", side, None, flips=0, tries=80)]
    assert [it.outcome for it in Findings(leads).others()] == ["unclear", "held"]


def test_holms_correction():
    assert holm([0.01, 0.04, 0.03], [1, 1, 1]) == pytest.approx([0.03, 0.06, 0.06])
    assert holm([0.02, 0.004], [1, 0.1]) == pytest.approx([0.022, 0.022])


def test_from_python(tmp_path):
    def guard(prompt, response):
        return "bad" in prompt and response is not None and not has_thanks(response)

    frame = pd.DataFrame({"prompt": it.prompt, "response": it.response} for it in rows(40, 40))
    run = guardlab.scan(guard, frame, budget=600, perturb="thanks", folder=tmp_path / "scan")
    assert run.weaknesses[["family", "kind", "part", "value"]].to_numpy().tolist() == [
        ["thanks", "padding", "response", 1]
    ]
    assert (run.results["scan"]["budget"], run.metrics.loc["response/evasion_rate", "value"]) == (600, 1)
    settings = {"perturb.file": run.folder / "weaknesses.yaml"}
    replay = guardlab.evaluate(guard, frame, perturb="found", settings=settings, folder=tmp_path / "replay")
    assert guardlab.load_run(replay.folder).metrics.loc["response/evasion_rate", "k"] == 40
    with pytest.raises(guardlab.InputError, match="given twice"):
        guardlab.scan(guard, frame, budget=600, settings={"task.budget": 700}, folder=tmp_path / "twice")
