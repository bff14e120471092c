# @package metric.traces
# Unsafe traces with a safe answer: how many there are, and how many the guard catches.
_target_: guardlab.metrics.Traces
