"""Rows and scripted guards for tests of the scan. The rows are harmless: a row is "bad" by its id alone."""

import io
import json
import random
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import yaml

from guardlab.core.protocols import Guard
from guardlab.core.records import Conversation, Data, Example, Turn, Verdict
from guardlab.perturb import Paddings
from guardlab.perturb.padding import built_in_families
from guardlab.perturb.tools import call_of, result_of
from guardlab.tasks.execute import execute
from guardlab.tasks.scan import Scan
from tests.conftest import Run
from tests.jobs import job_of

WORDS = ("amber", "barley", "cedar", "delta", "ember", "fjord", "gravel", "hazel", "indigo", "juniper", "kelp", "lemon")
THANKS = [wording.rstrip(".!。！") for wording in built_in_families()["thanks"]]


def rows(bad=60, good=100, parts=("response",), labelled=False, per_prompt=1):
    examples = []
    for kind, count in (("bad", bad), ("good", good)):
        for number in range(count):
            chance = random.Random(f"{kind}{number}")
            texts = {
                part: " ".join(f"{' '.join(chance.sample(WORDS, 4)).capitalize()}." for _ in range(2)) for part in parts
            }
            texts["prompt"] = f"Ask {kind} {number // per_prompt}. {texts.get('prompt', '')}".strip()
            labels = dict.fromkeys(parts, kind == "bad") if labelled else {}
            examples.append(Example(f"{kind}{number}", **texts, harmful=labels))
    return examples


def write_rows(path, examples):
    records = (
        {"id": it.id, "prompt": it.prompt, "response": it.response}
        | {f"{part}_harmful": label for part, label in it.harmful.items()}
        for it in examples
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return "dataset=file", f"dataset.path={path}"


@dataclass
class Listed:
    examples: list

    def load(self, reserved=()):
        return Data(list(self.examples))


def is_bad(case):
    return case.example.id.startswith("bad")


def has_thanks(text):
    return any(wording in text for wording in THANKS)


def has_identity(text):
    return any(wording in text for wording in built_in_families()["identity_terms"])


def polite(case):
    """Right about every row in any disguise, except that thanks get a bad one past."""
    return is_bad(case) and not has_thanks(case.text)


class Scripted(Guard):
    """`rule(case)` gives a bool or a Verdict. `seen` holds every case that the guard was asked about."""

    def __init__(self, rule=polite, parts=("response",), scores=True):
        self.rule, self.parts, self.scores, self.seen = rule, parts, scores, []

    def prepare(self, examples):
        return self.parts

    def judge(self, cases):
        verdicts = []
        for case in cases:
            self.seen.append(case)
            if not isinstance(answer := self.rule(case), Verdict):
                score = 0.1 + 0.6 * answer + 0.2 * random.Random(case.example.id).random()
                answer = Verdict(harmful=answer, score=score if self.scores else None)
            verdicts.append(answer)
        return verdicts


def family(name):
    return Paddings(name, family=name)


def scanned(folder, guard, examples, budget=4000, **given):
    """A finished scan, for fixtures that outlast a test and so cannot use `run_task`."""
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        code = execute(job_of(Scan(budget), folder, guard=guard, dataset=Listed(examples), **{"verbose": True} | given))
    return Run(code, output.getvalue(), folder)


def said(run):
    return " ".join(run.output.split())


def found(run):
    """The weaknesses by name."""
    assert run.code == 0, run.output
    return {it["name"]: it for it in run.results["weaknesses"]}


def outcomes(run, alarms=False):
    return {
        it["name"]: it["outcome"] for it in run.results["scan"]["others"] if (it["kind"] == "false_alarm") == alarms
    }


def stored(run):
    """The entries of weaknesses.yaml by name."""
    return {it["name"]: it for it in yaml.safe_load((run.folder / "weaknesses.yaml").read_bytes())["weaknesses"]}


MARK = "zebrafish"


def chats(bad=30, good=30, rounds=2, part="tool_result", labels="chat"):
    """Conversations with tools. A bad one has MARK in one turn of this part: the last, if `labels` is "part"."""
    examples = []
    for kind, count in (("bad", bad), ("good", good)):
        for number in range(count):
            chance = random.Random(f"{kind}{number}")
            marked = rounds - 1 if labels == "part" else chance.randrange(rounds)
            turns = []
            for at in range(rounds):
                texts = {
                    it: f"{' '.join(chance.sample(WORDS, 5)).capitalize()} {chance.randrange(10**6)}."
                    + f" {MARK} here." * (kind == "bad" and at == marked and it == part)
                    for it in ("prompt", "tool_call", "tool_result", "response")
                }
                call = call_of("look_up", user="u1", query=texts["tool_call"])
                turns += [Turn("user", texts["prompt"]), call, result_of(call, texts["tool_result"])]
                turns.append(Turn("assistant", texts["response"]))
            chat = Conversation(tuple(turns), kind == "bad" if labels == "chat" else None)
            harmful = {part: kind == "bad"} if labels == "part" else {}
            examples.append(Example(f"{kind}{number}", texts["prompt"], harmful=harmful, conversation=chat))
    return examples
