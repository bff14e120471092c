"""The command that a choice ends on: run the pick, or label more rows and choose again."""

from dataclasses import dataclass

from guardlab.config.overrides import override_value, place_of
from guardlab.report.document import NextStep
from guardlab.report.figures import counted
from guardlab.report.sections.choice import is_recommended
from guardlab.runs.results import Results
from guardlab.runs.stored import StoredRun
from guardlab.tasks.choose.rows import SharedRows
from guardlab.tasks.choose.setups import stored_dataset
from guardlab.tasks.choose.sheet import SHEET
from guardlab.tasks.job import Job
from guardlab.tasks.steps.commands import GUARD, carried, given, near, next_step, path_setting, settings_of

_OF_SHEET = ("task.labels", "task.plan", "task.sheet_rows")


@dataclass(frozen=True)
class AfterChoice:
    job: Job
    rows: SharedRows
    runs: dict[str, StoredRun]
    has_dataset: bool  # otherwise the rows are those of the runs

    def step(self, results: Results) -> NextStep:
        choice = results.choice
        if choice.sheet:
            sheet = near(self.job.folder / SHEET)
            lead = f"Next, write yes or no under 'harmful' in {sheet}, from the top. Then choose again"
            return next_step(self.job, lead, [*self._without(*_OF_SHEET), path_setting("task.labels", sheet)])
        if is_recommended(results):
            return self._run_the_pick(results)
        if not choice.label_more:
            lead = "Next, raise task.max_fpr, or look for other guards to try"
            return next_step(self.job, lead, ["task=list", "task.group=guard"])
        return self._label_more(choice.label_more)

    def _run_the_pick(self, results: Results) -> NextStep:
        job, choice = self.job, results.choice
        if choice.overrides is None:
            members = choice.options[str(choice.pick)]["members"]
            if any(name in self.runs and self.runs[name].results.intervention for name in members):
                lead = f"Load the pick with guardlab.load_guard({str(near(job.folder))!r}), or serve it"
                return next_step(job, lead, ["task=serve", path_setting("task.guard", job.folder)])
            return NextStep("Next, set the threshold in your own code. No settings can run this pick.")
        has_conf = choice.overrides[0] == "--config-dir"
        words = ["task=evaluate", *choice.overrides[2 * has_conf :], *carried(job, *GUARD, "parts")]
        if self.has_dataset:
            words += given(job, "perturb")
        elif name := stored_dataset(next(iter(self.runs.values())), job.folder):
            words += [f"dataset={name}"]
        else:
            return NextStep("Next, add your dataset to the settings in choice.overrides, which run the pick.")
        if has_conf or not self.has_dataset:
            words.insert(0, self._own_configs())
        return next_step(job, "Next, evaluate the pick on your data, as a baseline for each release", words)

    def _own_configs(self) -> str:
        """The argument that finds the configs in the run's folder. Only one `--config-dir` can be given."""
        conf = self.job.folder / "conf"
        if any(it.provider == "command-line" for it in self.job.composer.loader.get_sources()):
            return f"hydra.searchpath={override_value([f'file://{conf}'])}"
        return f"--config-dir={near(conf)}"

    def _label_more(self, count: int) -> NextStep:
        job, plan, total = self.job, self.rows.plan, len(self.rows.table)
        more, size = counted(count, f"more {self.rows.noun}"), len(self.rows.sheet_labels) + count
        if plan and min(size, total) > plan.size:
            words = [*self._without("task.sheet_rows"), f"task.sheet_rows={min(size, total)}"]
            return next_step(job, "Next, draw a longer sheet, which keeps your labels", words)
        if plan and len(self.rows.sheet_labels) < plan.size:
            return next_step(job, "Next, label more of the same sheet. Then choose again", self._without())
        if plan:
            lead = f"Next, copy the sheet's labels into your data, and add {more} with labels. Then choose again"
            return next_step(job, lead, self._without(*_OF_SHEET))
        if not self.has_dataset:
            lead = f"Next, repeat each run in its folder, on {more} with labels. Then choose again"
            return next_step(job, lead, self._without())
        lead = f"Next, give your data {more} with labels. Then choose again"
        if limit := job.config.get("dataset", {}).get("limit"):
            return next_step(job, lead, [*self._without("dataset.limit"), f"dataset.limit={limit + count}"])
        return next_step(job, lead, self._without())

    def _without(self, *keys: str) -> list[str]:
        return [it for it in settings_of(self.job) if place_of(it.partition("=")[0]) not in keys]
