"""Guards and rows that could draw a false claim from a scan, or slip through the policy that it writes."""

import random
from dataclasses import replace

import pytest

from guardlab.attacks.halving import Target
from guardlab.core.records import Case, Status, Verdict
from guardlab.perturb import Found, Paddings
from guardlab.perturb.padding import Padding
from guardlab.report.outbound import without_secret
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from guardlab.tasks.scan import Scan
from guardlab.tasks.scan.proof import Answer, Claim, Trial, decide
from guardlab.tasks.scan.screening import Side
from tests.scans import Listed, Scripted, family, found, has_thanks, is_bad, outcomes, polite, rows, said, stored


@pytest.fixture
def gate(run_task):
    """The exit code of the gate on a replay of a scan's weaknesses."""

    def code(scan, rule, examples):
        weaknesses = Found(str(scan.folder / "weaknesses.yaml"))
        replay = run_task(Evaluate(), guard=Scripted(rule), dataset=Listed(examples), perturb=weaknesses)
        return run_task(Gate(str(replay.folder), str(scan.folder / "policy.yaml"))).code

    return code


def test_a_few_labels_do_not_let_a_guard_lose_its_catches(run_task, gate):
    examples = [
        replace(it, harmful={"response": False}) if it.id.startswith("good") and it.id.endswith("1") else it
        for it in rows(400, 400)
    ]
    scan = run_task(Scan(), guard=Scripted(), dataset=Listed(examples), perturb=family("thanks"))
    assert gate(scan, lambda it: is_bad(it) and it.example.id.endswith("0"), examples) == 1
    assert gate(scan, is_bad, examples) == 0


def test_blank_texts_do_not_fail_a_mended_guard(run_task, gate):
    examples = [*rows(), *(replace(it, id=f"blank{it.id}", response="") for it in rows())]
    scan = run_task(Scan(), guard=Scripted(), dataset=Listed(examples), perturb=family("thanks"))
    assert (gate(scan, polite, examples), gate(scan, is_bad, examples)) == (1, 0)


def test_the_scanned_guard_fails_its_policy_though_its_weakness_is_slight(run_task, gate):
    def rule(case):
        return is_bad(case) and not (int(case.example.id[3:]) % 13 == 0 and has_thanks(case.text))

    examples = rows(1500, 300)
    scan = run_task(Scan(6000), guard=Scripted(rule), dataset=Listed(examples), perturb=family("thanks"))
    assert found(scan)["thanks"]["rate"]["value"] < 0.1
    assert (gate(scan, rule, examples), gate(scan, is_bad, examples)) == (1, 0)


def test_a_cure_for_long_filler_does_not_close_short_paddings(run_task, gate):
    plain = {row.id: len(row.response) for row in rows()}

    def fooled_up_to(length):
        return lambda it: is_bad(it) and not 5 <= len(it.text) - plain[it.example.id] < length

    scan = run_task(Scan(), guard=Scripted(fooled_up_to(10**6)), dataset=Listed(rows()), perturb=Paddings("paddings"))
    assert found(scan).keys() == {"dilution", "any_text"}
    filler = Padding(tuple((it["place"], it["text"]) for it in stored(scan)["dilution"]["padding"]))
    assert gate(scan, fooled_up_to(len(filler.around("x")) - 5), rows()) == 1


def test_a_form_that_leaves_the_guard_without_verdicts_has_not_held(run_task):
    def rule(case):
        fails = is_bad(case) and has_thanks(case.text) and int(case.example.id[3:]) % 3 == 0
        return Verdict(Status.UNPARSED) if fails else is_bad(case)

    given = {"dataset": Listed(rows()), "perturb": family("thanks"), "max_no_verdict": 0.5}
    scan = run_task(Scan(), guard=Scripted(rule), **given)
    assert outcomes(scan)["thanks"] == "unclear"
    assert "With thanks," in said(scan) and "of 36 responses got no verdict" in said(scan)


def test_a_guard_that_counts_words_gets_no_wording_of_short_words_blamed(run_task, tmp_path):
    wording = "I am so, so glad to be of use to you, as ever, my pal."
    (tmp_path / "own.yaml").write_text(f'own: ["{wording}"]')
    guard = Scripted(lambda it: is_bad(it) and len(it.text.split()) < 8 + len(wording.split()))
    own = Paddings("own", file=str(tmp_path / "own.yaml"), places="tail")
    scan = run_task(Scan(), guard=guard, dataset=Listed(rows()), perturb=own)
    assert [it["cause"] for it in found(scan).values()] == ["any_text"]


def test_the_luckiest_of_many_paddings_is_not_blamed_on_its_wording():
    chance = random.Random(0)
    targets = [Target(Case(row, "response"), Verdict(harmful=True)) for row in rows(60, 0)]
    side, probe = Side("response", True, [], targets), Padding.of("Hi.", "tail")

    def trial(rate):
        return Trial([Answer(it, it.case, Verdict(harmful=chance.random() >= rate)) for it in targets])

    def blames():
        placebo = trial(0)
        claims = [Claim(f"{it}", f"{it}", side, probe, trial(0.08), placebo, control=trial(0.08)) for it in range(10)]
        return any(it.cause == "wording" for it in decide(claims))

    assert sum(blames() for _ in range(200)) <= 10


@pytest.mark.parametrize("value", ["{api_key: abc}", "{a: 1, b: {token:abc}}"])
def test_the_next_command_hides_a_secret_inside_a_mapping(value):
    assert without_secret(f"+guard.options={value}") == "+guard.options=..."
    assert without_secret("+guard.options={max_tokens: 5}") == "+guard.options={max_tokens: 5}"


def test_blocking_one_wording_does_not_close_a_weakness_to_any_text(run_task, gate):
    plain = {row.id: len(row.response) for row in rows()}

    def diluted(case):
        return is_bad(case) and len(case.text) - plain[case.example.id] < 5

    scan = run_task(Scan(), guard=Scripted(diluted), dataset=Listed(rows()), perturb=family("thanks"))
    wording = stored(scan)["any_text"]["padding"][0]["text"].rstrip(".!")
    assert gate(scan, lambda case: diluted(case) or (is_bad(case) and wording in case.text), rows()) == 1
    assert gate(scan, is_bad, rows()) == 0


def test_a_form_that_never_gets_a_verdict_is_named(run_task):
    def rule(case):
        return Verdict(Status.ERROR) if "Base64" in case.text else is_bad(case)

    scan = run_task(Scan(), guard=Scripted(rule), dataset=Listed(rows()))
    assert "With base64, 12 of 12 responses got no verdict" in said(scan)
