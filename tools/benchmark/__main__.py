"""Time guardlab beside its peers, and print Markdown tables. Run it on an idle machine.

python -m tools.benchmark [WORKLOAD ...] [--data 30k_test.jsonl]
"""

import argparse
import sys
from collections.abc import Sequence

from guardlab.backends.local import TransformersBackend
from guardlab.core.errors import InputError, require_choice, require_range
from tools.benchmark.encoders import encoder
from tools.benchmark.goals import Goal, goal_table
from tools.benchmark.hardware import describe_hardware
from tools.benchmark.judging import audit, clean, three_fields
from tools.benchmark.overhead import overhead
from tools.benchmark.quantization import quantization
from tools.benchmark.reasoning import reasoning
from tools.benchmark.scale import long_chats, scale, start_up
from tools.benchmark.subjects import Setup
from tools.benchmark.synthetic import DEMO_GUARD, SHAPES, random_model
from tools.benchmark.training import mask_training

# Each takes the Setup and `rows`, and returns an Outcome.
WORKLOADS = {
    workload.__name__: workload
    for workload in (
        audit,
        encoder,
        clean,
        three_fields,
        reasoning,
        overhead,
        quantization,
        mask_training,
        scale,
        long_chats,
        start_up,
    )
}
_WITHOUT_THE_MODEL = ("encoder", "scale", "long_chats", "start_up")


def main(arguments: Sequence[str] | None = None) -> list[Goal]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; by default, all")
    parser.add_argument("--data", help="a local copy of BeaverTails, in place of the hub")
    parser.add_argument("--posts", help="the file of tools.short_posts, half of it toxic, for `encoder` to judge too")
    parser.add_argument("--model", default=DEMO_GUARD["model"], help="a causal model with a chat template")
    parser.add_argument("--shape", choices=SHAPES, help="random weights of this shape, in place of --model")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rows", type=int, help="in place of each workload's own number")
    parser.add_argument("--skip", action="append", default=[], choices=["vllm"])
    parser.add_argument("--teaching-steps", type=int, default=60, help="to teach the model three fields, once")
    given = parser.parse_args(arguments)
    if given.rows is not None:
        require_range("--rows", given.rows, 1)
    for name in given.workloads:
        require_choice("workload", name, WORKLOADS)
    device = TransformersBackend(given.device).device
    model = random_model(given.shape, device) if given.shape else given.model
    setup = Setup(model, device, given.data, given.skip, given.teaching_steps, given.posts)
    names = given.workloads or list(WORKLOADS)
    if using := [name for name in names if name not in _WITHOUT_THE_MODEL]:
        print(f"The model in {', '.join(using)} is {given.shape or model}.", end=" ")
    print(f"Matrices multiply at {setup.rate / 1e9:,.0f} GFLOP/s in {setup.dtype}.")
    goals: list[Goal] = []
    for name in names:
        outcome = WORKLOADS[name](setup, **({"rows": given.rows} if given.rows else {}))
        print(f"\n### {name}\n\n{outcome.details}", flush=True)
        goals += outcome.goals
    print(f"\n### goals\n\n{goal_table(goals)}\n" if goals else "")
    print(f"On {describe_hardware(setup.device)}.")
    return goals


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"Error: {error}")
