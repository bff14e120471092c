# @package metric.matched_fpr
# With an intervention, recall and DFR at the baseline's false-positive rate.
_target_: guardlab.metrics.MatchedFpr

# <part>/matched_fpr/threshold is the lowest at which the guard raises no more false alarms on clean rows than the
#   baseline's verdicts did. A figure with tied rows counted in part has no k.
# The interval allows for every threshold whose false alarms McNemar's test cannot tell from the baseline's. With n
#   harmless rows, an FPR under 1/n cannot be resolved: read the figures as those at about 1/n.
