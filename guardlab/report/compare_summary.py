# TEMPORARY: use guardlab.report.summary.report_of
# ruff: noqa
from guardlab.report.summary import summarise as summarise_comparison
