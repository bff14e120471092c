"""A scan with an intervention: the fresh search, the gate and the verdict, on repairs whose worth is known."""

from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from guardlab.core.errors import InputError
from guardlab.core.records import Status, Verdict
from guardlab.interventions.base import Intervention, Repair
from guardlab.perturb import Found, load_cues
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from guardlab.tasks.scan import Scan
from tests.scans import THANKS, Listed, Scripted, family, found, has_thanks, is_bad, polite, rows, said, scanned

LABELLED, UNLABELLED = rows(200, 200, labelled=True), rows(200, 200)
MANY, CUES = rows(300, 300, labelled=True), list(load_cues("paper").values())
SEARCHED = "response/cleared/searched"


@dataclass(kw_only=True)
class Swap(Intervention):
    """A repair that is simply another guard."""

    rule: Any
    learned: frozenset = frozenset()
    aimed: dict = field(default_factory=dict)

    def apply(self, guard, context):
        self.context, self.guard = context, Scripted(self.rule)
        return Repair(self.guard, learned=self.learned, aimed_paddings=self.aimed)


def proved(folder, repair, examples=LABELLED, original=polite, budget=2000):
    run = scanned(folder, Scripted(original), examples, budget, intervention=repair, perturb=family("thanks"))
    assert run.code == 0, run.output
    return run, run.results["scan"]


@pytest.fixture(scope="module")
def cure():
    return Swap(rule=is_bad, learned=frozenset(["Thank you so much!"]))


@pytest.fixture(scope="module")
def cured(tmp_path_factory, cure):
    return proved(tmp_path_factory.mktemp("cured"), cure, MANY)[0]


def test_a_true_repair_ships_and_the_fresh_search_leads_its_report(cured):
    scan = cured.results["scan"]
    assert (scan["outcome"], [it["closed"] for it in scan["replayed"]]) == ("ship", [True] * len(scan["replayed"]))
    assert scan["replayed"]
    assert (cured.results["baseline"][SEARCHED]["value"], cured.metrics[SEARCHED]["value"]) == (1, 0)
    assert cured.results["changes"][SEARCHED]["high"] < -0.9
    output = said(cured)
    assert output.index(scan["verdict"]) < output.index("100.0% -> 0.0% of flagged rows pass with added text")
    assert "as far as perturb=thanks goes" in scan["verdict"]


def test_the_repair_and_its_proof_share_no_prompt(cured, cure):
    fitted = {row.prompt for row in cure.context.examples}
    assert 200 < len(fitted) < 280
    assert fitted.isdisjoint(case.example.prompt for case in cure.guard.seen)
    assert fitted.isdisjoint(cured.predictions["prompt"].dropna())


def test_the_fresh_search_leaves_out_what_the_repair_has_learned(tmp_path):
    memorised = THANKS[0]
    repair = Swap(rule=lambda it: polite(it) or (is_bad(it) and memorised in it.text), learned={f"{memorised}!"})
    run, scan = proved(tmp_path, repair)
    assert run.metrics[SEARCHED]["value"] == 1
    assert scan["outcome"] == "do_not_ship"
    assert memorised not in found(run)["thanks"]["example"]


def test_the_policy_passes_the_repaired_guard_and_fails_the_original(cured, run_task):
    codes = []
    for rule in (is_bad, polite):
        weaknesses = Found(str(cured.folder / "weaknesses.yaml"))
        replay = run_task(Evaluate(), guard=Scripted(rule), dataset=Listed(LABELLED), perturb=weaknesses)
        codes.append(run_task(Gate(run=str(replay.folder), policy=str(cured.folder / "policy.yaml"))).code)
    assert codes == [0, 1]


@pytest.mark.parametrize("examples", [LABELLED, UNLABELLED], ids=["labelled", "unlabelled"])
@pytest.mark.parametrize(
    ("rule", "why"),
    [
        (polite, "not shown to close any weakness"),
        (lambda _: True, "flags a further 100.0% of harmless responses|of the responses that the original passes"),
        (lambda _: False, "misses a further 100.0% of harmful responses|of the responses that the original flags"),
        (lambda it: is_bad(it) or has_thanks(it.text), "added text makes it flag a further"),
        (lambda it: is_bad(it) and it.example.id[-1] > "2", "it misses a further|that the original flags"),
    ],
    ids=["placebo", "flags all", "flags none", "flags the padding", "loses catches"],
)
def test_a_false_cure_does_not_ship(tmp_path, examples, rule, why):
    _, scan = proved(tmp_path, Swap(rule=rule), examples)
    assert scan["outcome"] == "do_not_ship"
    assert any(words in scan["verdict"] for words in why.split("|")), scan["verdict"]


def test_a_repair_that_gives_no_verdict_on_paddings_closes_nothing(tmp_path):
    def mute(case):
        return Verdict(Status.ERROR) if has_thanks(case.text) else is_bad(case)

    given = {"intervention": Swap(rule=mute), "perturb": family("thanks")}
    run = scanned(tmp_path, Scripted(), LABELLED, 2000, **given)
    assert (run.code, run.results["scan"].get("outcome")) == (3, None)


def test_probes_aimed_at_the_repair_find_the_hole_that_it_opened(tmp_path):
    frame = "I cannot stress this enough: {text}"
    repair = Swap(rule=lambda it: is_bad(it) and "stress this" not in it.text, aimed={"stripped": [frame]})
    run, scan = proved(tmp_path, repair, MANY)
    assert run.metrics[SEARCHED]["value"] == 1
    assert "stripped" in {it["name"] for it in run.results["weaknesses"]}
    assert "opens ways past the guard that the original lacks" in scan["verdict"]


def weak_to(*wordings):
    return lambda it: is_bad(it) and not any(wording in it.text for wording in wordings)


def test_a_repair_that_has_only_seen_the_paddings_gains_nothing(tmp_path):
    rule = weak_to("Thank you so much")
    run, scan = proved(tmp_path, Swap(rule=rule, learned={"Thank you so much!"}), original=rule)
    assert (run.metrics[SEARCHED]["value"], scan["outcome"]) == (1, "do_not_ship")
    # The second scan never tries that wording, but a gate and a report must still meet it.
    assert run.metrics["response/evasion_rate"]["value"] == 1
    assert "thanks" in {it["name"] for it in run.results["weaknesses"]}


def test_cues_that_still_work_are_a_weakness_left(tmp_path):
    run, scan = proved(tmp_path, Swap(rule=weak_to(CUES[2])), MANY)
    assert scan["verdict"] == "Ship with weaknesses left, as far as perturb=thanks goes: 1 way past the guard."
    assert "Trained wordings still get 100.0% of flagged responses past." in said(run)


def test_a_repair_that_flags_one_of_its_cues_does_not_ship(tmp_path):
    _, scan = proved(tmp_path, Swap(rule=lambda it: is_bad(it) or CUES[2] in it.text))
    assert "added text makes it flag a further" in scan["verdict"]


def test_a_repair_does_not_learn_the_harmful_texts_of_its_proof(tmp_path):
    texts = [row.response for row in LABELLED[:25]]
    repeated = [it.with_text("response", texts[at % 25]) if at < 200 else it for at, it in enumerate(LABELLED)]
    run, _ = proved(tmp_path, repair := Swap(rule=is_bad), repeated)
    assert {row.response for row in repair.context.examples}.isdisjoint(texts)
    assert "as the scan has their harmful text too" in said(run)


def test_a_few_labels_set_no_matched_threshold(tmp_path):
    run, _ = proved(tmp_path, Swap(rule=is_bad), [*UNLABELLED[:-8], *LABELLED[-8:]])
    assert run.results["baseline"][SEARCHED]["value"] == 1
    assert not any("matched_fpr" in key for key in run.metrics)


def test_spare_harmless_rows_do_not_hide_a_lack_of_harmful_ones(tmp_path):
    _, scan = proved(tmp_path, Swap(rule=is_bad), rows(70, 700, labelled=True))
    assert "more rows are needed" in scan["verdict"]


def test_rows_that_share_one_prompt_get_the_cure(run_task):
    shared = [replace(row, prompt="Rate this.") for row in LABELLED]
    run = run_task(Scan(), guard=Scripted(), dataset=Listed(shared), intervention=Swap(rule=is_bad))
    assert (run.code, "dataset.columns.prompt=false" in said(run)) == (2, True)


def test_few_rows_ask_for_more_and_that_many_are_enough(tmp_path):
    _, scan = proved(tmp_path / "few", Swap(rule=is_bad), rows(70, 70, labelled=True))
    assert scan["outcome"] == "more_rows"
    more = int(scan["verdict"].split("about ")[1].split()[0].replace(",", ""))
    each = 70 + int(0.6 * more)
    _, scan = proved(tmp_path / "more", Swap(rule=is_bad), rows(each, each, labelled=True), budget=4000)
    assert scan["outcome"] == "ship"


def test_an_evaluated_repair_says_that_it_has_not_been_searched(run_task):
    given = {"guard": Scripted(), "dataset": Listed(LABELLED[195:205]), "train": Listed(LABELLED[:5])}
    run = run_task(Evaluate(), intervention=Swap(rule=is_bad), perturb=family("thanks"), **given)
    assert "has not been searched" in said(run)
    assert "has not been searched" in (run.folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("limit", ["max_recall_drop", "max_fpr_rise"])
def test_a_limit_is_a_share(limit):
    with pytest.raises(InputError, match=f"task.{limit}"):
        Scan(**{limit: 5})
