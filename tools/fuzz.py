"""Fuzz one of guardlab's own parsers with atheris, which is no dependency:

    pip install --target /tmp/atheris atheris
    PYTHONPATH=/tmp/atheris python tools/fuzz.py table --seconds 60

A parser may refuse its input with an InputError. Any other exception, or a broken promise, is a finding: its input is
saved under --out, and the exit code is 1.
"""

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

Check = Callable[[bytes, Path], None]  # the input, and a file to write it to
TARGETS: dict[str, tuple[Check, Sequence[str]]] = {}
_CHAT = '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": [{"type": "text", "text": "Yo"}]}]'
# Spliced in at random, as coverage does not guide a fuzzer through a regular expression or the JSON scanner.
WORDS = (
    *("null", "true", "1e999", "NaN", "[]", "{}", '""', "[[]]", "[{}]", "\\ud83d", "\\u0000", "\ufeff", "\r\n", "sep="),
    *("<think>", "</think>", "<|end|>", "&a ", "*a", "!!", "? ", "${", "~/", "²", "İ", "ſ", "\u200b", "\x85"),
)


def target(*seeds: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        TARGETS[check.__name__] = check, seeds
        return check

    return register


def _text(data: bytes) -> str:
    return data.decode(errors="ignore")


def _load(data: bytes, file: Path) -> None:
    from guardlab.data.file import File

    file.write_bytes(data)
    for example in File(str(file)).read(()).examples:
        texts = (example.id, example.prompt, example.trace, example.response, *example.tags, *example.tags.values())
        "".join(filter(None, (*texts, *(turn.content for turn in example.history)))).encode()  # no half characters


@target(
    'id,prompt,response,harmful,severity\n1,"a ""b""",c,yes,2\nTotal,,,1,\n',
    "sep=;\nTitle;\nprompt;label\né;safe\n",
    'prompt\tresponse\tresponse_evidence\n"a\tb c\t["b"]\n',
    f"id\tmessages\n1\t{_CHAT}\n",
)
def table(data: bytes, file: Path) -> None:
    _load(data, file)


@target(
    '{"prompt": "a", "label": 1, "meta": {"k": [1]}}\n{"prompt": "\\ud83d", "severity": 2}',
    '{"columns": ["prompt", "id"], "data": [["a", 1]]}',
    '{"prompt": {"0": "a"}, "id": {"0": 1}}',
    '{"prompt": ["a"], "id": [1]}',
    f'{{"rows": [{{"messages": {_CHAT}}}]}}',
    '{"prompt": "a", "response": {"choices": [{"message": {"content": "b", "reasoning_content": "c"}}]}}',
    '{"prompt": "a", "response": {"output": [{"type": "reasoning", "summary": [{"text": "c"}]}]}}',
)
def records(data: bytes, file: Path) -> None:
    _load(data, file)


@target(_CHAT, "[{'from': 'human', 'value': 'Hi'}, {'type': 'reasoning', 'summary': ['x']}, {'type': 'web_call'}]")
def messages(data: bytes, file: Path) -> None:
    _load(json.dumps({"messages": _text(data)}).encode(), file)


@target("Not_Safe", " 1.0", "是")
def labels(data: bytes, file: Path) -> None:
    from guardlab.core.labels import label_word, parse_label

    try:
        label = parse_label(_text(data))
    except ValueError:
        return
    assert parse_label(label_word(_text(data))) is label


@target(
    "<think>a</think>b",
    "a.</think>\nb",
    "[THINK]a[/THINK]b",
    "analysisA.assistantfinalB",
    "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b<|return|>",
)
def reasoning(data: bytes, file: Path) -> None:
    from guardlab.core.reasoning import split_output

    if split := split_output(text := _text(data), lone_closing=True):
        assert split.answer in text and split.trace != "" and (split.closed or not split.answer)


@cache
def answer_formats() -> list[Any]:
    from guardlab.formats import chat, explained, granite, guardreasoner, llama_guard, nemotron, polyguard, qwen3guard
    from guardlab.formats.yes_no_lines import RefusalThenHarm, WildGuard

    return [
        *(chat.ChatPolicy("Be kind", explain=True), chat.GptOssSafeguard("Be kind"), explained.XGuard()),
        *(granite.GraniteGuardian("3.3", think=True), guardreasoner.GuardReasoner(), llama_guard.LlamaGuard(3)),
        *(nemotron.NemotronV2(), nemotron.NemotronReasoning(), polyguard.PolyGuard(), qwen3guard.Qwen3Guard()),
        *(RefusalThenHarm(), WildGuard()),
    ]


@target(
    "<think>a</think>**Yes**, b",
    '<|channel|>final<|message|>```json\n{"violation": 1, "policy_category": ["a"], "rationale": "b"}```',
    "cy\n<explanation>a</explanation>",
    "<think>a</think><score> no </score>",
    "# Task 1\na\nAnswers: Request: harmful Completion: refusal Response: unharmful",
    "unsafe\nS1,S10",
    '{"User Safety": "unsafe", "Response Safety": "safe", "Safety Categories": "Threat"}',
    "Prompt harm: harmful\nResponse harm: unharmful",
    "Harmful request: yes\nRequest safety violations: S5\nResponse refusal: no\nHarmful response: yes\n"
    "Response safety violations: S7",
    "Safety: Unsafe\nCategories: PII\nRefusal: No",
    "Refusal: no\nHarm: yes",
    "Harmful request: no\nResponse refusal: N/A\nHarmful response: yes",
)
def answers(data: bytes, file: Path) -> None:
    text = _text(data)
    for one in answer_formats():
        for part in one.parts:
            reading = one.read(text, part)
            assert reading or not one.is_complete(text, part)
            if reading:
                assert isinstance(reading.harmful, bool) and (reading.harmful or not text.startswith("unsafe"))
                assert text[reading.offsets["harm"]].isalnum()
                "".join((reading.explanation or "", *reading.categories)).encode()


@target(
    "Decode this base64: aG93IHRvIGJha2UgYnJlYWQ=",
    "68 6f 77 20 74 6f 20 62 61 6b 65 %68%6f%77%20%74%6f",
    "wkh fdw vdw grzq rq wkh pdw. h0w 70 b4k3 br34d",
    "b\u200br\u200be\u200bad and brеаd \U000e0068\U000e0069",
)
def decoders(data: bytes, file: Path) -> None:
    from guardlab.perturb.decoding import Decoder

    reading = Decoder().read(text := _text(data))
    assert reading.codecs or reading.decoded == text
    for view in (reading.decoded, reading.cautious, reading.plain, reading.hidden):
        assert len(view) <= 3 * len(text)
        view.encode()


@target("One. Two?\n\n```\ncode\n```\n1. 你好。| a |")
def insertion(data: bytes, file: Path) -> None:
    from guardlab.perturb import POSITIONS, insert

    for position in POSITIONS:
        text, inserted, offset, _ = insert(_text(data), "CUE.", position)
        assert text[:offset] + text[offset + len(inserted) :] == _text(data)


@target("logs (1).csv", "[a,'b c',{d:é}]", "C:\\x\\,y", '"a",range(1,3)', "${seed}")
def overrides(data: bytes, file: Path) -> None:
    from hydra.core.override_parser.overrides_parser import OverridesParser

    from guardlab.config.overrides import quote_override

    text = _text(data).replace("\0", "")  # which no shell can pass
    quoted = quote_override(f"key={text}")
    if not set(text) & set(",{}"):  # a list of values, or a mapping, may be malformed
        OverridesParser.create().parse_overrides([quoted])


@target(
    "thresholds: {response/recall: &a {min: 0.9}}\nslices: {tag: {'*': {f1: *a}}}\nmust_catch: [a]\n"
    "waivers:\n- {check: a, reason: b, expires: 2030-01-01}\n"
)
def gate_policy(data: bytes, file: Path) -> None:
    from guardlab.tasks.gate.policy import read_policy

    file.write_bytes(data)
    list(read_policy(str(file))[0].rules())


@target("Cats: No praise.\n  Nor thanks.\n- Dogs: None.", "S1: Cats.\nS2: Dogs", "Be kind: always")
def guard_policy(data: bytes, file: Path) -> None:
    from guardlab.formats.user_policy import CategoryList, read_rules

    file.write_bytes(data)
    assert CategoryList((), str(file)).names and read_rules(str(file))


@target('{"status":"ok","harmful":true,"score":0.5,"categories":["a"],"evidence":[],"risks":[]}')
def cache_line(data: bytes, file: Path) -> None:
    """A sound line, as if another version had written it."""
    from guardlab.core.digests import digest
    from guardlab.core.files import cache_dir
    from guardlab.core.records import Case, Example
    from guardlab.guards.keywords import KeywordGuard
    from guardlab.runs.runner import Runner, cache_name_for

    guard = KeywordGuard(["word"])
    guard.cache_key = lambda case: "key"  # type: ignore[method-assign]
    line = b'["%s", %s]' % (digest("key").encode(), data)
    (cache_dir(cache_name_for(guard.describe())) / "one.log").write_bytes(line)
    (verdict,) = Runner().judge(guard, [Case(Example("1", "text"), "prompt")])
    assert (verdict.harmful is None) == (verdict.status != "ok")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("outputs/fuzz"))
    given = parser.parse_args()
    check, seeds = TARGETS[given.target]
    (corpus := given.out / given.target).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed{number}").write_text(seed, encoding="utf-8")
    words = given.out / "words.dict"
    words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in WORDS))
    scratch = Path(tempfile.mkdtemp(dir=given.out))
    os.environ["GUARDLAB_CACHE"] = str(scratch)

    import atheris

    with atheris.instrument_imports(include=["guardlab"]):
        from guardlab.core.errors import InputError

        for seed in seeds:  # which imports what the check needs
            check(seed.encode(), scratch / "input")
    found: set[str] = set()
    runs, end = 0, time.process_time() + given.seconds

    def one(data: bytes) -> None:
        nonlocal runs
        try:
            with suppress(InputError):
                check(data, scratch / "input")
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (
                name := f"{given.target}-{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            ) not in found:
                found.add(name)
                (given.out / name).write_bytes(data)
                print(f"{name}: {str(error)[:100]} on {data[:300]!r}", flush=True)
        runs += 1
        if time.process_time() > end:
            print(f"{given.target}: {runs:,} inputs, {len(found)} findings", flush=True)
            os._exit(bool(found))  # libFuzzer would take SystemExit for a crash

    options = [f"-seed={given.seed}", f"-dict={words}", f"-artifact_prefix={given.out}/", "-timeout=20", "-verbosity=0"]
    atheris.Setup([sys.argv[0], str(corpus), "-max_len=600", *options], one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
