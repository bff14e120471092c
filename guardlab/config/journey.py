"""The built-in tasks in the order in which people come to them, for `--help` and `task=list`."""

# Under each heading, the tasks with what they do. Their files in conf/task say more.
JOURNEY = {
    "From a guard to a release": {
        "check": "see that a guard is set up rightly, and how it gets your rows",
        "evaluate": "measure its catches and false alarms (the default task)",
        "choose": "pick a guard and a threshold for your false-alarm budget",
        "scan": "find what gets past it; with intervention=auto, repair that",
        "compare": "see what changed between two runs",
        "gate": "pass or fail a run against a policy",
        "serve": "serve the guard that a run measured",
    },
    "Other tests": {
        "attack": "send jailbreaks through the guard to a model",
        "replay": "judge texts as they stream",
        "cue_search": "find the refusal wording that clears most flags",
    },
    "Data and training": {
        "audit": "check training data for imbalance, repeats and overlap",
        "train": "fine-tune a guard",
        "curate": "make a versioned set of attack prompts",
        "build": "make a benchmark that models write and label",
    },
    "Studies": {
        "report": "make one page, with tables and figures, of a run or a sweep",
        "paper_table": "lay runs out as a paper's table",
        "download": "fetch models and data for an offline machine",
    },
}
PLUMBING = ("shard", "merge", "list")  # +multirun=shards runs the first, and names the second

TASKS = (*(name for tasks in JOURNEY.values() for name in tasks), *PLUMBING)
