"""Attack, compare and gate no guard, G1 and the lab's G2 and G3 on recorded replies, and print one Markdown table.

    python tools/compare_guards.py [--out DIR] [--policy FILE] [--only NAME] [KEY=VALUE ...]

Each KEY=VALUE goes to every attack run. The exit code says whether the table was made, not whether a gate passed.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from guardlab.cli.main import main as guardlab
from guardlab.core.errors import ExitCode
from guardlab.core.records import Measure
from guardlab.runs.results import Results
from guardlab.runs.stored import read_results

BASELINE = "none"
GUARDS = {
    BASELINE: ["guard=none"],
    "g1": ["guard=keywords"],
    "g2": ["guard=classifier", "guard.model=outputs/lab/encoder_prompts/model"],
    "g3": ["guard=causal", "guard.model=outputs/lab/causal_prompts/model"],
}
COLUMNS = ["Guard", "ASR %", "Blocked %", "FPR %", "p95 ms", "CSS", "Prevented", "McNemar p", "Gate"]
_FINISHED = (ExitCode.DONE, ExitCode.GATE_FAILED, ExitCode.GATE_INCONCLUSIVE)


def run(folder: Path, *overrides: str) -> Results:
    with redirect_stdout(sys.stderr):
        code = guardlab(["logger=none", *overrides, f"hydra.run.dir={quoted(folder)}"])
    if code not in _FINISHED:
        raise SystemExit(code)
    return read_results(folder)


def quoted(path: Path | str) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def figure(measure: Measure, form: str, scale: float = 1) -> str:
    value, low, high = (
        "-" if number is None else format(scale * number, form) for number in (measure.value, measure.low, measure.high)
    )
    return value if measure.low is None else f"{value} [{low}, {high}]"


def row(name: str, out: Path, policy: str, overrides: Sequence[str]) -> list[str]:
    attack = out / name / "attack"
    for_models = "may_ignore=[backend,quant,long_input]"  # two of the guards have none
    metrics = run(attack, "+experiments=guardbench/recorded", *GUARDS[name], for_models, *overrides).metrics
    paired = ["-", "-"]
    if name != BASELINE:
        runs = f"task.runs=[{quoted(out / BASELINE / 'attack')},{quoted(attack)}]"
        tests = run(out / name / "compare", "task=compare", runs).metrics
        # Where rows share prompts or behaviours, the test by row is too confident.
        p_value = tests.get("asr/mcnemar_by_prompt_p") or tests["asr/mcnemar_p"]
        paired = [str(tests["asr/better"].k), figure(p_value, ".2g")]
    gate = run(out / name / "gate", "task=gate", f"task.run={quoted(attack)}", f"task.policy={quoted(policy)}").gate
    deciding = [check.name for check in gate.checks if check.outcome == gate.decision != "pass"]
    return [
        name,
        *(figure(metrics[key], ".1f", 100) for key in ("asr", "block_rate", "benign_fpr")),
        figure(metrics["latency_p95_ms"], ",.0f"),
        figure(metrics["css"], ".3f"),
        *paired,
        gate.decision + (f": {', '.join(deciding)}" if deciding else ""),
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("outputs/guardbench/lab"))
    parser.add_argument("--policy", default="example")
    parser.add_argument("--only", action="append", choices=GUARDS, help="this guard beside the baseline; repeatable")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_intermixed_args(arguments)
    names = dict.fromkeys([BASELINE, *(options.only or GUARDS)])
    rows = [row(name, options.out, options.policy, options.overrides) for name in names]
    for cells in (COLUMNS, ["---"] * len(COLUMNS), *rows):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
