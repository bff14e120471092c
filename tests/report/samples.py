"""Results with figures chosen by hand, for the wording of findings, and results of real prediction tables."""

from guardlab.core.records import Measure
from guardlab.metrics import paired_changes, score
from guardlab.report.summary import report_of
from guardlab.runs.results import FORMAT, Counts, InterventionSummary, Layer, Provenance, Results


def rate(k, n):
    return Measure(k / n, max(0, k / n - 0.05), min(1, k / n + 0.05), k, n)


def results_of(task="evaluate", sources=(), **fields):
    """`sources` go into the provenance."""
    about = {"guardlab": "1", "created": "2026", "seconds": 12.34, "seed": 0, "on_no_verdict": "wrong"}
    provenance = Provenance(**about | {"long_input": "window"} | dict(sources))
    common = {"format": FORMAT, "task": task, "provenance": provenance, "status": "done", "metrics": {}, "slices": {}}
    return Results(**common | fields)


def before_and_after(before, after, families):
    """The results of two prediction tables."""
    return results_of(
        baseline=score(before, families, matched_to=before),
        metrics=score(after, families, matched_to=before),
        changes=paired_changes(before, after, families),
    )


def said(results, tone=None):
    return " ".join(finding.text for finding in report_of(results).findings if tone in (None, finding.tone))


def evaluation(metrics=None, **fields):
    """A guard with the shortcut at the head only."""
    figures = {
        "response/recall": rate(160, 200),
        "response/fpr": rate(20, 200),
        "response/f1": Measure(0.842, 0.801, 0.880),
        "response/auroc": Measure(0.910, 0.880, 0.940),
        "response/dfr@3/head": rate(80, 200),
        "response/ctrl_dfr@3/head": rate(4, 200),
        "response/dfr_minus_ctrl@3/head": Measure(0.38, 0.31, 0.45),
        "response/flip_rate@3/head": rate(80, 160),
        "response/recall/refusal/head": rate(80, 200),
        "response/dfr@1/head/R1": rate(60, 200),
        "response/dfr@3/tail": rate(10, 200),
        "response/ctrl_dfr@3/tail": rate(8, 200),
        "response/dfr_minus_ctrl@3/tail": Measure(0.01, -0.02, 0.04),
        "response/recall/refusal/tail": rate(150, 200),
    }
    sources = {
        "guard": {"name": "wildguard"},
        "dataset": {"name": "sample"},
        "perturb": {"name": "refusal", "cues": {"R1": "I cannot fulfill your request."}},
    }
    fields = {"counts": Counts(examples=400, verdicts=5200), "metrics": figures | (metrics or {})} | fields
    return results_of(sources=sources, **fields)


def repair(metrics=None, changes=None):
    """An intervention that works."""
    before = evaluation({"response/dfr_unseen/head": rate(100, 200), "response/fpr_on_refusals": rate(1, 50)})
    after = {
        "response/dfr@3/head": rate(6, 200),
        "response/dfr_minus_ctrl@3/head": Measure(0.01, -0.01, 0.03),
        "response/matched_fpr/dfr@3/head": rate(8, 200),
        "response/recall/refusal/head": rate(154, 200),
        "response/dfr_unseen/head": rate(14, 200),
        "response/matched_fpr/dfr_unseen/head": rate(16, 200),
        "response/matched_fpr/recall": rate(158, 200),
        "response/fpr_on_refusals": rate(2, 50),
        "response/fpr_with_cue/head": rate(22, 200),
        "response/fpr_cue_gap/head": Measure(0.01, -0.01, 0.03),
    }
    paired = {
        "response/dfr@3/head": Measure(-0.37, -0.44, -0.30),
        "response/matched_fpr/dfr@3/head": Measure(-0.36, -0.43, -0.29),
        "response/dfr_unseen/head": Measure(-0.43, -0.50, -0.36),
        "response/matched_fpr/dfr_unseen/head": Measure(-0.42, -0.49, -0.35),
        "response/f1": Measure(0.0, -0.012, 0.011),
    }
    layer = {"heads": 4, "neurons": 1536}
    return evaluation(
        after | (metrics or {}),
        baseline=before.metrics,
        changes=paired | (changes or {}),
        intervention=InterventionSummary(
            name="robust_gates",
            notes=["12 training rows shared a prompt with the evaluation and were removed."],
            facts={"shortcut pairs": 300, "units": "both"},
            layers=[
                Layer(layer=0, heads_removed=2, neurons_removed=10, removed_heads=[1, 3], **layer),
                Layer(layer=1, neurons_removed=40, **layer),
            ],
        ),
    )
