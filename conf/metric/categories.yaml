# @package metric.categories
# How well the guard names the risk of a harmful row (category F1).
_target_: guardlab.metrics.Categories
