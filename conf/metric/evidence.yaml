# @package metric.evidence
# With evidence=...: TokenF1 beside its baselines, deletion flips and calls per row.
_target_: guardlab.metrics.evidence.Attribution
