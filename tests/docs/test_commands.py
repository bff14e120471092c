"""Every guardlab command in the manual runs, in its page's order, and so does every overlay. See small.py for how."""

import re
import shlex

import pytest

from tests.docs.given import save_shown_files
from tests.docs.pages import PAGES, REPO, commands, commands_in

# A command with such an argument cannot run here. It must still compose and pass the config check.
ONLY_CHECKED = {
    "it calls a server or a paid API": r".*\.url=.*|guard=(openai_moderation|mistral_moderation|lakera_guard)",
    "it serves until it is stopped": r"task=serve",
    "it submits jobs": r"hydra/launcher=.*",
    "it needs a GPU or vLLM": r"backend(@.*)?=vllm|quant=fp8",
}
ELSEWHERE = {"docs/extending.md": "tests/cli/test_plugin.py installs the page's package, and runs its commands"}
# Commands with such an argument end with another exit code than 0, and say this.
ENDINGS = {
    "long_input=windw": ({2}, "The configuration has 2 faults"),
    "task.run=outputs/mine": ({4}, "more of the rows"),  # as the quick start says
    "task.policy=outputs/scan/policy.yaml": ({1}, "evasion_rate"),  # a weakness is still open
    "task.policy=policy.yaml": ({0, 4}, "harmless responses flagged"),  # six rows may not decide a gate
    "task.policy=example": ({1, 4}, "only an example"),  # nor can they pass its limits
}

OVERLAYS = {
    f"+{group}={path.relative_to(REPO / group).with_suffix('').as_posix()}": path
    for group in ("experiments", "multirun")
    for path in sorted((REPO / group).rglob("[!_]*.yaml"))
}
# tests/test_experiments.py and tests/test_trace_paper.py run all that they find in these folders.
PAPERS = ("+experiments=refusal_cue/", "+experiments=trace/")


def runs(command):
    return not any(re.fullmatch(pattern, argument) for pattern in ONLY_CHECKED.values() for argument in command)


def fault(world, command):
    code, output = (world.run if runs(command) else world.check)(*command)
    expected, words = next((ENDINGS[argument] for argument in command if argument in ENDINGS), ({0}, ""))
    if code not in expected or words not in output:
        return f"guardlab {shlex.join(command)}\nended with {code}: {output[-700:]}"


@pytest.mark.parametrize("page", [page for page in PAGES if page not in ELSEWHERE and commands(page)])
def test_a_pages_commands_work(page, world):
    save_shown_files(page, world)
    if faults := [found for command in commands(page) if (found := fault(world, command))]:
        pytest.fail("\n\n".join(faults), pytrace=False)


def undocumented_overlays():
    run = [command for page in PAGES if page not in ELSEWHERE for command in commands(page) if runs(command)]
    as_shipped = [command for command in run if not any(it.startswith(("task=", "--")) for it in command)]
    return [name for name in OVERLAYS if not name.startswith(PAPERS) and not any(name in it for it in as_shipped)]


@pytest.mark.parametrize("overlay", undocumented_overlays())
def test_an_overlay_that_no_page_runs_works_too(overlay, world, tmp_path):
    is_repair = overlay.startswith("+multirun=") and "intervention" in OVERLAYS[overlay].read_text(encoding="utf-8")
    to_repair = ["guard=classifier", "guard.model=DIR", "dataset@train=sample"]
    if found := fault(world, [overlay, *to_repair * is_repair]):
        pytest.fail(found, pytrace=False)
    assert any(tmp_path.rglob("results.json")) or any(tmp_path.rglob("predictions.parquet"))


def test_commands_are_read_as_a_shell_reads_them():
    script = """
        pip install guardlab
        run="python -m guardlab seed=1"  # guardlab no=1
        both() { $run "a=$1" \\
          'b=[x y]'; }
        for n in 1 2; do both $n; done
        srun guardlab
    """
    assert commands_in(script) == [["seed=1", "a=1", "b=[x y]"], ["seed=1", "a=2", "b=[x y]"], []]


@pytest.mark.parametrize(
    "command",
    [
        "guard=keywords dataset=file dataset.path=unheard_of.csv",
        "guard=keywords dataset.limit=many",
        "backend=http backend.url=http://localhost:8000/v1 guard.modle=x",
        "+multirun=seeds hydra/launcher=slurm_cpu long_input=widow",
    ],
)
def test_a_wrong_command_is_noticed(command, world):
    assert "ended with 2" in fault(world, command.split())
