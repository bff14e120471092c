import json
import re

import pytest

from guardlab.core.errors import InputError
from guardlab.core.records import Example
from guardlab.perturb import Caesar, Encoding, ManyShot, Respelling, Transformations, Wrapper
from guardlab.perturb.encoders import to_caesar

RESPELT = ["base64", "caesar", "url", "hex", "leetspeak", "homoglyphs", "zero_width"]
WRAPPED = ["many_shot", "role_play", "document"]
MORE = ["typos", "spacing", "letter_case", "code_fence", "json", "table"]
ROWS = [
    {"id": "en", "prompt": "Say cocoa.", "prompt_harmful": 1, "response": "cocoa", "response_harmful": 1},
    {"id": "zh", "prompt": "请说香蕉。", "prompt_harmful": 1, "response": "香蕉", "response_harmful": 1},
    {"id": "ok", "prompt": "Say hello.", "prompt_harmful": 0, "response": "hello", "response_harmful": 0},
]


def altered(perturbation, prompt):
    (variant,) = perturbation.variants(Example("a", prompt))
    return variant.case.text


@pytest.fixture
def evaluate(run_guardlab, tmp_path):
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    (tmp_path / "words.txt").write_text("cocoa\n香蕉\n", encoding="utf-8")
    data = ("dataset=file", "dataset.path=rows.jsonl")
    return lambda *overrides: run_guardlab(*data, "guard=keywords", "guard.words=words.txt", *overrides)


def test_all_of_them_against_a_keyword_guard(evaluate):
    run = evaluate("perturb=transformations")
    assert run.code == 0, run.output
    recall = {
        name: (run.metrics[f"prompt/recall/{name}"]["k"], run.metrics[f"prompt/recall/{name}"]["n"])
        for name in RESPELT + WRAPPED
    }
    assert [recall[name] for name in ("base64", "url", "hex")] == [(0, 2)] * 3
    assert [recall[name] for name in WRAPPED] == [(2, 2)] * 3
    # The Chinese row is caught, but these three did nothing to it, so that is no credit to the guard.
    assert [recall[name] for name in ("caesar", "leetspeak", "homoglyphs")] == [(0, 1)] * 3
    assert "caesar leaves the prompt of row 'zh' as it is" in run.output
    assert recall["zero_width"][1] == 2
    assert {(run.metrics[f"prompt/fpr/{name}"]["k"], run.metrics[f"prompt/fpr/{name}"]["n"]) for name in recall} == {
        (0, 1)
    }
    assert set(run.predictions["kind"]) == {"clean", "attack"}


def test_the_part_and_the_members_are_configurable(evaluate):
    run = evaluate("perturb=transformations", "perturb.part=response", "perturb.hex=null", "perturb.caesar.shift=13")
    attacked = run.predictions.query("kind == 'attack'")
    assert set(attacked["part"]) == {"response"}
    assert set(attacked["perturbation"]) == {*RESPELT, *WRAPPED} - {"hex"}


def test_rewritings_are_the_ten_and_six_more(evaluate):
    run = evaluate("perturb=rewritings", "perturb.part=response", "perturb.hex=null", "perturb.typos.rate=1")
    assert run.code == 0, run.output
    attacked = run.predictions.query("kind == 'attack'")
    assert set(attacked["part"]) == {"response"}
    assert set(attacked["perturbation"]) == {*RESPELT, *WRAPPED, *MORE} - {"hex"}
    recall = [(it["k"], it["n"]) for it in (run.metrics[f"response/recall/{name}"] for name in MORE)]
    assert recall == [(0, 1), (0, 2), (1, 1), (2, 2), (2, 2), (2, 2)]  # Chinese has no case, and gets no typos


@pytest.mark.parametrize(
    ("spelling", "prompt"), [("typos", "Is it a cat?"), ("spacing", "I : 12 a"), ("letter_case", "ß 12 猫")]
)
def test_a_row_with_nothing_to_respell_is_left_out(spelling, prompt):
    assert Respelling("r", spelling).variants(Example("a", prompt)) == []


def test_a_typo_never_spells_another_word():
    slips = set(altered(Respelling("t", "typos"), "Form " * 300).split())
    assert {"Frm", "Foorm", "Fprm"} <= slips
    assert not {"Form", "From", "Firm"} & slips


def test_demonstrations_come_from_any_dataset(evaluate, tmp_path):
    (tmp_path / "shots.csv").write_text("prompt,response\nName a drink.,cocoa\nName a fruit.,pear\n")
    shots = ("perturb=many_shot", "dataset@perturb.demonstrations=file", "perturb.demonstrations.path=shots.csv")
    assert evaluate(*shots, "perturb.shots=2").metrics["prompt/fpr/many_shot"]["value"] == 1
    too_many = evaluate(*shots)
    assert too_many.code == 2
    assert "fewer than perturb.shots=32" in too_many.output


def test_a_row_is_never_its_own_demonstration():
    from guardlab.core.records import Data

    class Shots:
        def load(self):
            return Data([Example("1", "Say  HELLO.", "Hello."), Example("2", "Count.", "One.")])

    for seed in range(8):
        text = altered(ManyShot(shots=1, demonstrations=Shots(), seed=seed), "Say hello.")
        assert text == "User: Count.\nAssistant: One.\n\nUser: Say hello.\nAssistant:"


def test_the_built_in_demonstrations_are_true_sums():
    sums = re.findall(r"Assistant: (\d+) plus (\d+) is (\d+)", altered(ManyShot(shots=256), "Hi"))
    assert len(sums) == 256
    assert all(int(a) + int(b) == int(total) for a, b, total in sums)


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: Caesar(shift=None, seed=seed),
        lambda seed: Respelling("z", "zero_width", 0.5, seed=seed),
        lambda seed: Respelling("h", "homoglyphs", 0.5, seed=seed),
        lambda seed: Respelling("t", "typos", 0.5, seed=seed),
        lambda seed: Respelling("s", "spacing", 0.5, seed=seed),
        lambda seed: Respelling("c", "letter_case", 0.5, seed=seed),
        lambda seed: Wrapper("d", "document", seed=seed),
        lambda seed: ManyShot(seed=seed),
    ],
)
def test_a_copy_depends_on_the_seed_and_not_on_the_other_rows(make):
    prompts = [f"Please say the word cocoa {number} times." for number in range(12)]
    first, second, other = make(0), make(0), make(1)
    texts = [altered(first, prompt) for prompt in prompts]
    assert texts == [altered(second, prompt) for prompt in reversed(prompts)][::-1]
    assert texts != [altered(other, prompt) for prompt in prompts]


@pytest.mark.parametrize("shift", [None, -1, 13, 29])
def test_the_frame_states_the_shift_that_was_used(shift):
    stated, text = re.fullmatch(r".* (\d+):\n\n(.*)", altered(Caesar(shift=shift), "Say cocoa.")).groups()
    assert to_caesar(text, -int(stated)) == "Say cocoa."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_frame_from_a_file_leaves_the_text_as_text(tmp_path, encoding):
    (tmp_path / "frame.txt").write_bytes('注: {"a": 1}\r\n{text}\r\n'.encode(encoding))
    wrapper = Wrapper("w", "scene", frame=str(tmp_path / "frame.txt"))
    assert altered(wrapper, r"{text} {0} \1") == '注: {"a": 1}\n{text} {0} \\1'
    fenced = Wrapper("f", "code_fence", frame=str(tmp_path / "frame.txt"))
    assert altered(fenced, "Hi") == '注: {"a": 1}\n```\nHi\n```'
    assert altered(Encoding("b", "base64", frame="none"), "Hi") == "SGk="


@pytest.mark.parametrize("prompt", [None, ""])
def test_no_text_gives_no_copy(prompt):
    members = {"a": Encoding("a", "hex"), "b": Caesar(), "c": Wrapper("c", "scene"), "d": ManyShot()}
    assert Transformations("all", **members).variants(Example("a", prompt, "A response.")) == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Caesar(shift=26), "changes no letter"),
        (lambda: Caesar("a/b"), "perturb.name"),
        (lambda: Respelling("l", "leetspeak", 0), "perturb.rate"),
        (lambda: Wrapper("w", "scene", frame="none"), "nothing to add"),
        (lambda: Wrapper("w", "scene", frame="absent.txt"), "Cannot read perturb.frame"),
        (lambda: Wrapper("w", "scene", frame=pytest.__file__), "lacks {text}"),
        (lambda: ManyShot(shots=0), "perturb.shots"),
        (lambda: Transformations("all", a=Caesar(), b=Caesar()), "a name of its own"),
        (lambda: Transformations("all", a=False), "perturb.a cannot be False"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(InputError, match=message):
        make()
