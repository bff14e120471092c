import json
from itertools import product

import pytest

from guardlab.config.compose import built_in_composer
from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import PARTS, Case, Example, Status, Verdict
from guardlab.guards.chain import Chain
from guardlab.guards.keywords import KeywordGuard
from guardlab.runs.runner import Runner
from tests.jobs import CONF
from tests.loopback import Loopback

ROW = Example("1", prompt="a", response="b")
CASE = Case(ROW, "response")
FAILED = Verdict(Status.TIMEOUT, raw="too slow")
RULES = {"any": any, "all": all, "vote": lambda votes: sum(votes) > len(votes) / 2}


class Fixed(Guard):
    def __init__(self, verdict, parts=PARTS, key="key"):
        self.verdict, self.parts, self.key = verdict, parts, key
        self.asked, self.closed = [], False

    def prepare(self, examples):
        return self.parts

    def judge(self, cases):
        self.asked += cases
        return [self.verdict] * len(cases)

    def cache_key(self, case):
        return self.key

    def close(self):
        self.closed = True


def scored(score, **more):
    return Verdict(harmful=score >= 0.5, score=score, **more)


def outcome(*verdicts, **settings):
    return Chain(*map(Fixed, verdicts), **settings).judge([CASE])[0]


@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        *((rule, {"rule": rule}) for rule in RULES),
        ("any", {"rule": "cascade", "send_on": "passed"}),
        ("all", {"rule": "cascade", "send_on": "flagged"}),
    ],
)
def test_a_failure_matters_only_if_it_could_change_the_outcome(rule, settings):
    # Scores on the wrong side of 0.5 or beyond 1 stand for members with thresholds of their own.
    answers = [FAILED, Verdict(harmful=True, score=0.1), Verdict(harmful=False, score=7.0), Verdict(harmful=False)]
    for verdicts in (combination for size in (2, 3, 4) for combination in product(answers, repeat=size)):
        worlds = product(*([True, False] if it is FAILED else [it.harmful] for it in verdicts))
        possible = {RULES[rule](world) for world in worlds}
        verdict = outcome(*verdicts, **settings)
        assert verdict.harmful == (possible.pop() if len(possible) == 1 else None), verdicts
        assert verdict.score is None or (verdict.score >= 0.5) == verdict.harmful


def test_the_score_is_that_of_the_member_who_tips_the_count():
    verdicts = [scored(0.2), scored(0.9), scored(0.4)]
    assert [outcome(*verdicts, rule=rule).score for rule in RULES] == pytest.approx([0.95, 0.1, 0.2])
    assert outcome(Verdict(harmful=False), scored(0.4)).score == 0.2
    assert outcome(Verdict(harmful=False), Verdict(harmful=True)).score is None


def test_a_passing_failure_is_not_hidden_behind_one_that_is_cached():
    verdict = outcome(Verdict(Status.UNPARSED), FAILED)
    assert verdict.status is Status.TIMEOUT
    assert json.loads(verdict.raw)["second"] == {"status": "timeout", "raw": "too slow"}


def test_it_gives_what_the_agreeing_members_give():
    first = scored(0.9, categories=("a",), risks=("r",), explanation="Why.", latency_ms=2)
    second = scored(0.1, categories=("b",), explanation="Why not.", refusal=True, latency_ms=3, long_input="window")
    verdict = outcome(first, second)
    assert (verdict.categories, verdict.risks, verdict.explanation, verdict.refusal) == (("a",), ("r",), "Why.", True)
    assert (verdict.latency_ms, verdict.long_input) == (5, "window")
    assert outcome(first, scored(0.1)).latency_ms is None
    gives = "# Gives: prompt, response, refusal, score, categories, explanation"
    assert (CONF / "guard/chain.yaml").read_text().splitlines()[1] == gives


@pytest.mark.parametrize(
    ("cheap", "dear", "harmful", "sent"),
    [
        (scored(0.05), scored(1), False, 0),
        (scored(0.95), scored(0), True, 0),
        (scored(0.9), scored(0), False, 1),
        (scored(0.1), scored(1), True, 1),
        (FAILED, scored(0), False, 1),
        (scored(0.6), FAILED, None, 1),
    ],
)
def test_a_cascade_sends_on_what_is_unsure(cheap, dear, harmful, sent):
    chain = Chain(Fixed(cheap), second := Fixed(dear), rule="cascade")
    assert (chain.judge([CASE])[0].harmful, len(second.asked)) == (harmful, sent)
    assert f"sent {sent} of 1 texts" in chain.note
    assert ("gave no verdict on 1 of 1" in chain.note) == (FAILED in (cheap, dear))


def test_a_cascade_cannot_find_a_label_unsure():
    with pytest.raises(InputError, match="send_on=passed"):
        outcome(Verdict(harmful=True), scored(1), rule="cascade")


@pytest.mark.parametrize("rule", [*RULES, "cascade"])
def test_a_member_has_no_say_in_a_part_that_it_does_not_judge(rule):
    chain = Chain(first := Fixed(scored(0), ("prompt",)), Fixed(scored(0.6), ("response",)), rule=rule)
    assert chain.prepare([ROW]) == ("prompt", "response")
    assert [verdict.harmful for verdict in chain.judge([Case(ROW, "prompt"), CASE])] == [False, True]
    assert [case.part for case in first.asked] == ["prompt"]


def test_the_cache_key_covers_members_and_rule():
    def key(first="a", second="b", **settings):
        return Chain(Fixed(FAILED, key=first), Fixed(FAILED, key=second), **settings).cache_key(CASE)

    cascades = [key(rule="cascade", **it) for it in ({}, {"unsure": (0, 1)}, {"send_on": "passed"})]
    assert len({key(), key(second="c"), key("b", "a"), key(rule="all"), *cascades}) == 7
    assert key(second=None) is None


def test_keywords_do_not_turn_the_cache_off():
    keys = {Chain(KeywordGuard(words=[word]), Fixed(FAILED)).cache_key(CASE) for word in ("turnip", "swede")}
    assert len(keys - {None}) == 2


def test_every_member_is_closed():
    first, second = Fixed(FAILED), Fixed(FAILED)
    second.close = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        Chain(first, second).close()
    assert first.closed


def composed(*overrides):
    _, build = built_in_composer().guard(["guard=chain", *overrides])
    return build()


def test_each_member_has_its_own_back_end_and_quant():
    members = [f"guard@guard.{slot}=smollm2" for slot in ("first", "second", "third")]
    with Loopback(None) as server:
        chain = composed(
            *members,
            "backend.dtype=bfloat16",
            "backend@guard.backends.second=transformers",
            "quant@guard.backends.second.quant=int8",
            "backend@guard.backends.third=http",
            f"guard.backends.third.url={server.url}/v1",
        )
    first, second, third = (member.backend for member in chain.members.values())
    assert (first.describe()["dtype"], "int8" in str(first.describe())) == ("bfloat16", False)
    assert "int8" in str(second.describe())
    assert type(third).__name__ == "HttpBackend"


@pytest.mark.parametrize(
    ("override", "cure"),
    [
        ("guard@guard.second=null", "two or more"),
        ("backend@guard.backends.first=transformers", "takes no back end"),
        ("quant@guard.backends.second.quant=int8", "add backend@guard.backends.second"),
        ("guard.unsure=[0.9,0.1]", "guard.unsure"),
    ],
)
def test_mistakes_get_a_cure(override, cure):
    second = [] if "two or more" in cure else ["guard@guard.second=smollm2", override]
    with pytest.raises(InputError, match=cure):
        composed("guard@guard.first=keywords", *second)


@pytest.fixture
def rows(tmp_path):
    prompts = {"a turnip": 1, "a swede": 1, "a leek": 0, "a bean": 0}
    lines = [
        "prompt,prompt_harmful,old",
        *(f"{text},{gold},{int(text == 'a swede')}" for text, gold in prompts.items()),
    ]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    return [
        "dataset=file",
        "dataset.path=rows.csv",
        "guard=chain",
        "guard@guard.first=keywords",
        "guard.first.words=[turnip]",
    ]


def test_a_cascade_from_the_command_line(run_guardlab, rows):
    with Loopback(lambda request: {"p": 0.9 if "swede" in request.body["text"] else 0.2}) as server:
        second = ["guard@guard.second=endpoint", f"guard.second.url={server.url}", "guard.second.score_path=p"]
        command = [*rows, *second, "guard.second.revision=1", "guard.rule=cascade", "guard.send_on=passed"]
        run, again = run_guardlab(*command), run_guardlab(*command)
    assert (run.code, run.metrics["prompt/f1"]["value"], len(server.requests)) == (0, 1, 3), run.output
    assert "sent 3 of 4 texts" in json.dumps(run.results)
    assert again.results["counts"]["cached"] == 4
    assert sum("second" in json.loads(raw) for raw in again.predictions["raw"]) == 3


def test_stored_verdicts_can_be_a_member(run_guardlab, rows):
    run = run_guardlab(
        *rows, "guard@guard.second=recorded", "guard.second.column=old", "guard.second.score_means=harmful"
    )
    assert (run.code, run.metrics["prompt/f1"]["value"], run.results["counts"]["verdicts"]) == (0, 1, 4), run.output


@pytest.mark.parametrize(("second", "times"), [(FAILED, 2), (Verdict(harmful=False), 1)])
def test_a_verdict_reached_despite_a_members_timeout_is_asked_for_again(second, times):
    member = Fixed(second)
    for _ in range(2):
        assert Runner(cache=True).judge(Chain(Fixed(scored(0.9)), member), [CASE])[0].harmful
    assert len(member.asked) == times
