# @package metric.evasion
# The catches that a scan's weaknesses clear, and the passed rows that they get flagged.
_target_: guardlab.metrics.Evasion
