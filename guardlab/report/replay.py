# TEMPORARY: use guardlab.report.sections.replay
# ruff: noqa
from guardlab.report.figures import Metrics
from guardlab.report.sections.replay import replay_findings, replay_tables


def sections(entries, amounts):
    measures = Metrics(entries).measures, Metrics(amounts).measures
    return {"findings": replay_findings(*measures), "tables": replay_tables(*measures)}
