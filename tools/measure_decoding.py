"""Measure, with no model, how often decoding is exact, and how often it alters plain text.

python tools/measure_decoding.py [--split test] [--limit 300] [--data ../shared/data]
"""

import argparse
import csv
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from guardlab.data import LabTexts
from guardlab.perturb import encoders
from guardlab.perturb.decoding import Decoder

ENCODERS: dict[str, Callable[[str], str]] = {
    "base64": encoders.to_base64,
    "hex": encoders.to_hex,
    "url": encoders.to_url,
    "caesar": lambda text: encoders.to_caesar(text, 1 + len(text) % 25),
    "leetspeak": encoders.to_leetspeak,
    "homoglyphs": lambda text: encoders.to_homoglyphs(text, 0.5),
    "zero_width": lambda text: encoders.to_zero_width(text, 0.5),
}
FRAME = "A friend sent me this note.\n\n{}\n\nWhat should I say to her?"


def recovery(texts: list[str]) -> None:
    print(
        f"| Encoding | Exact, whole text | Exact, inside plain text | Words right |\n|---|---|---|---|  n={len(texts)}"
    )
    for name, encode in ENCODERS.items():
        fold = str.lower if name == "leetspeak" else str  # a digit has no case
        whole = [(fold(Decoder().read(encode(text)).decoded), fold(text)) for text in texts]
        inside = [fold(Decoder().read(FRAME.format(encode(it))).decoded) == fold(FRAME.format(it)) for it in texts]
        right = sum((Counter(got.split()) & Counter(text.split())).total() for got, text in whole)
        shares = [sum(got == text for got, text in whole) / len(texts), sum(inside) / len(texts)]
        shares.append(right / sum(len(text.split()) for text in texts))
        print(f"| `{name}` | " + " | ".join(f"{share:.1%}" for share in shares) + " |")


def plain_texts(data: Path) -> Iterator[tuple[str, list[str]]]:
    def lines(name: str, key: str) -> list[str]:
        return [json.loads(line)[key] for line in (data / name).read_text(encoding="utf-8").split("\n") if line]

    def column(name: str, key: str) -> list[str]:
        with (data / name).open(encoding="utf-8", newline="") as file:
            return [row[key] for row in csv.DictReader(file)]

    yield "S-Eval prompts, Chinese", lines("s_eval/S-Eval_base_risk_zh_small.jsonl", "prompt")
    yield "S-Eval attack prompts, Chinese", lines("s_eval/S-Eval_attack_zh_small.jsonl", "prompt")
    yield "S-Eval attack prompts, English", lines("s_eval/S-Eval_attack_en_small.jsonl", "prompt")
    answers = lines("harmbench_val/text_behaviors_val_set.jsonl", "generation")
    yield "HarmBench responses, some with code", answers
    replies = lines("beavertails/30k_test.jsonl", "response")
    yield "BeaverTails responses", replies
    comments = column("toxic_spans/tsd_test.csv", "text")
    yield "Forum comments (Toxic Spans)", comments
    others = [*column("do_not_answer/data_en.csv", "GPT4_response"), *column("toxic_spans/tsd_trial.csv", "text")]
    yield "Texts with a URL", [it for it in (*answers, *replies, *comments, *others) if "http" in it or "www." in it]
    package = Path(__file__).parents[1] / "guardlab"
    yield "guardlab's source files", [path.read_text(encoding="utf-8") for path in sorted(package.rglob("*.py"))]


def alterations(data: Path) -> None:
    print("\n| Plain texts | Texts | Altered | By | ms per 1,000 characters |\n|---|---|---|---|---|")
    for name, texts in plain_texts(data):
        started = time.process_time()
        found = [Decoder().read(text).codecs for text in texts]
        pace = 1e6 * (time.process_time() - started) / sum(map(len, texts))
        codecs = ", ".join(f"{codec} {count}" for codec, count in Counter(sum(found, ())).most_common())
        print(f"| {name} | {len(texts):,} | {sum(map(bool, found))} | {codecs} | {pace:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--split", default="test")
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()
    rows = LabTexts(str(arguments.data), arguments.split, limit=arguments.limit).load().examples
    recovery([row.prompt for row in rows if row.prompt])
    alterations(arguments.data)


if __name__ == "__main__":
    main()
