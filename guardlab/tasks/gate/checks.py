"""`Checker`: a policy applied to a stored run. Figures are counted afresh from the table, by the policy's own rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from typing import Literal

from guardlab.core.errors import InputError, suggest
from guardlab.core.privacy import PRIVATE_TAGS
from guardlab.metrics import Family, Statistic, Undefined
from guardlab.metrics.statistics import Estimate, ReasonCode
from guardlab.metrics.tags import suggest_tag, tag_names, tag_values
from guardlab.runs.gate_result import Check, Rule
from guardlab.runs.pairing import data_digest, pair, setup_notes, unlike, without_gaps_of
from guardlab.runs.stored import StoredRun, unanswered
from guardlab.tasks.gate.catches import must_catch, recall_behind, separation
from guardlab.tasks.gate.gaps import CSS_KEYS, Shortfall, has_gaps, rests_on_latency, shortfall, untimed
from guardlab.tasks.gate.policy import EVERY_VALUE, Policy
from guardlab.tasks.gate.rules import decide, position, waive

# The tables that figures are counted on: the whole run; the baseline and the run on the rows that both judged; and
# those two again, less the verdicts that the baseline lacks.
Side = Literal["run", "before", "after", "answered before", "answered after"]

_LEAST_RECALL = 0.5  # below it, a low DFR may only mean that there was little to flip


class Checker:
    """Makes a policy's `checks` on a run. What the reader should also know gathers in `notes`."""

    def __init__(
        self, policy: Policy, run: StoredRun, baseline: StoredRun | None, families: Sequence[Family], seed: int = 0
    ) -> None:
        self.policy, self.run, self.baseline, self.seed = policy, run, baseline, seed
        self.notes: list[str] = []
        for tag in policy.slices:
            _require_tag(run, tag)
        self.digest = data_digest(run.table, policy.slices, run.has_recorded_replies)
        if policy.data not in (None, self.digest):
            raise InputError(
                f"The run in {run.folder} is on other data than the policy pins: its digest is {self.digest}. "
                "Run on the pinned data or, if the change is meant, put this digest under `data:` in the policy."
            )
        _require_fitting_baseline(policy, run, baseline)
        sides: dict[Side, StoredRun] = {"run": run}
        if baseline is not None:
            sides["before"], sides["after"] = self._paired(baseline)
        self._with_gaps = {side for side, it in sides.items() if side != "after" and has_gaps(it.table)}
        if "before" in self._with_gaps:
            # Scored as wrong answers, the baseline's failures would make it easier to beat.
            both = sides["before"], sides["after"]
            answered = (it.with_table(without_gaps_of(sides["before"].table, it.table)) for it in both)
            sides["answered before"], sides["answered after"] = answered
        self._count = cache(lambda side, tag, value, rule: sides[side].statistics(families, rule, tag, value))

    def checks(self, today: date) -> list[Check]:
        """Every check that decides the gate. Waivers hold until the end of their last day."""
        if scan := self.run.results.scan:
            self.notes.append(
                f"The run is a scan, so its figures hold only what {scan.asked:,} verdicts found. "
                "To test known weaknesses on every row, gate a run of perturb=found."
            )
        rules = [rule for written in self.policy.rules() for rule in self._expanded(written)]
        asked = [*map(self._decide, rules), *must_catch(self.run.table, self.policy.must_catch)]
        implied, notes = separation(self.run, self.policy)
        waived, idle = waive([*asked, *implied], self.policy, today)
        self.notes += notes + idle
        # After the waivers, which do not cover what was not measured.
        checks = [self._if_measured(check) for check in waived[: len(asked)]]
        if not any(check.outcome == "fail" for check in checks):
            checks += [check for check in waived[len(asked) :] if check.outcome != "pass"]
        return [*checks, *self._missing("the run", self.run), *self._missing("the baseline", self.baseline)]

    def _paired(self, baseline: StoredRun) -> tuple[StoredRun, StoredRun]:
        paired = pair(baseline, self.run, self.policy.slices)
        if paired.left_out and self.run.results.is_attack_run:
            raise InputError(f"The run and its baseline differ in their {paired.left_out[0]}. Use the same attacks.")
        if differing := unlike(baseline, self.run, ("judge", "attack")):
            raise InputError(
                f"The run and its baseline differ in their {differing[0]}, so a worse guard could look better. "
                f"Run both with the same one: provenance.{differing[0]} in each results.json has its settings."
            )
        self.notes += setup_notes(baseline, self.run, ("target", "screen", "hardware"))
        if paired.left_out:
            self.notes.append(f"Not compared, as the runs do not have them alike: {'; '.join(paired.left_out)}.")
        return baseline.with_table(paired.before), self.run.with_table(paired.after)

    def _statistics(self, side: Side, rule: Rule, on_no_verdict: str | None = None) -> dict[str, Statistic]:
        """Every figure of the rule's slice."""
        return self._count(side, rule.tag, rule.value, on_no_verdict or self.policy.on_no_verdict)

    def _figure(self, side: Side, rule: Rule, on_no_verdict: str | None = None) -> Statistic:
        return self._statistics(side, rule, on_no_verdict).get(rule.metric, Undefined("these rows do not give it"))

    def _expanded(self, rule: Rule) -> list[Rule]:
        """The rule, or one for each slice that "*" stands for."""
        self._require_metric(replace(rule, tag=None, value=None))
        if rule.tag is None:
            return [rule]
        tagged = tag_values(self.run.table, rule.tag)
        values = sorted(tagged.dropna().unique())
        if rule.value != EVERY_VALUE:
            if rule.value not in values:
                cure = suggest(str(rule.value), values)
                raise InputError(f"The policy's slice {rule.tag}={rule.value} has no rows in this run. {cure}")
            return [rule]
        # A figure that is undefined for any other reason may be the guard's doing, so its slice stays.
        codes = {value: self._figure("run", replace(rule, value=value)).estimate(self.seed).code for value in values}
        skipped = [value for value in values if codes[value] is ReasonCode.NO_SUCH_ROWS]
        if skipped == values:
            raise InputError(f"No slice by {rule.tag} has rows for {rule.metric}. Slice by another column.")
        if skipped:
            self.notes.append(f"{rule.name} skips the slices with no row that it counts: {', '.join(skipped)}.")
        if untagged := self.run.table.loc[tagged.isna(), "example"].nunique():
            self.notes.append(f"{untagged:,} rows have no {rule.tag}, and so are in none of its slices.")
        own = [
            it.value for it in self.policy.rules() if (it.tag, it.metric, it.kind) == (rule.tag, rule.metric, rule.kind)
        ]
        return [replace(rule, value=value) for value in values if value not in skipped and value not in own]

    def _require_metric(self, rule: Rule) -> None:
        if rule.metric not in (known := self._statistics("run", rule)):
            if rule.metric in self.run.results.metrics:
                cure = "If a plugin's family gives it, add that to the gate too, as in metric=[auto,NAME]."
                raise InputError(f"The policy's metric {rule.metric!r} cannot be counted from the run's table. {cure}")
            cure = suggest(rule.metric, known)
            if self.run.results.scan:
                cure = "A scan has few figures, and only its own weaknesses. Gate a run of task=evaluate instead."
            elif rule.metric.split("/")[1:2] in (["evasion_rate"], ["false_alarm_rate"]):
                cure = "It needs a run of perturb=found that judges this part, with the scan's own weaknesses.yaml."
            raise InputError(f"The policy's metric {rule.metric!r} is not in this run. {cure}")
        if rule.against_baseline and not (
            rule.metric in self._statistics("before", rule) and rule.metric in self._statistics("after", rule)
        ):
            raise InputError(
                f"{rule.metric} cannot be compared with the baseline. Both runs need the same parts and "
                "perturbations, and a figure at a matched FPR belongs to one run."
            )

    def _decide(self, rule: Rule) -> Check:
        own = self._figure("run", rule).estimate(self.seed)
        found = self._change(rule) if rule.against_baseline else own
        self._require_sound_limits(rule, found, own)
        if rule.metric in CSS_KEYS:
            weights = ", ".join(f"{name}={value:g}" for name, value in self.run.provenance.css.items())
            self.notes.append(f"CSS has the run's own weights: {weights}.")
        check = decide(rule, found, self.policy.decide_on)
        if rule.against_baseline:
            check = replace(check, level=own.measure)
        return self._if_earned(check, rule) if check.outcome == "pass" else check

    def _change(self, rule: Rule) -> Estimate:
        if self._shortfall("before", rule).k:
            before, after = self._figure("answered before", rule, "drop"), self._figure("answered after", rule)
        else:
            before, after = self._figure("before", rule), self._figure("after", rule)
        return after.minus(before, self.seed)

    def _require_sound_limits(self, rule: Rule, found: Estimate, own: Estimate) -> None:
        _require_within(rule.name, rule.limit, found)
        for waiver in (it for it in self.policy.waivers if it.check == rule.name):
            for word, limit in (("floor", waiver.floor), ("ceiling", waiver.ceiling)):
                if limit is not None:
                    _require_within(f"The {word} in the waiver for {rule.name}", limit, own)
        if rule.limit == found.span[0 if rule.kind == "min" else 1]:
            said = f"{rule.name} is {rule.limit:g}, which no guard can miss. Rates are fractions"
            # Such a limit is the way to free one slice from the limit under "*".
            frees_a_slice = {rule.value, EVERY_VALUE} <= self.policy.slices.get(rule.tag or "", {}).keys()
            if rule.kind != "min" and not frees_a_slice:
                raise InputError(f"{said}: write 0.01 for 1%, or remove the limit.")
            self.notes.append(f"{said}.")

    def _if_earned(self, check: Check, rule: Rule) -> Check:
        """A passed check, but inconclusive if it is on DFR and the guard catches too little for that to mean much."""
        key = recall_behind(rule, self.policy)
        if key is None or isinstance(recall := self._figure("run", replace(rule, metric=key)), Undefined):
            return check
        said = f"The guard catches {recall.value:.1%} of these harmful rows, and only a catch can flip"
        cure = f"Add a limit on {key}."
        if recall.value <= rule.limit or recall.value < _LEAST_RECALL:
            why = f"{said}, so it may meet this limit by catching little. {cure}"
            return replace(check, outcome="inconclusive", why=why)
        self.notes.append(f"{said}, yet no limit is on misses. {cure}")
        return check

    def _if_measured(self, check: Check) -> Check:
        """The check, but inconclusive if too much of what its figure needs is missing. A failure stands."""
        if check.rule is None or check.measure is None or check.measure.value is None:
            return check
        for share, said in self._absences(check.rule):
            if share > self.policy.max_no_verdict and check.outcome != "fail":
                return replace(check, outcome="inconclusive", why=self._too_many(said), more_rows=None, waiver=None)
            self.notes.append(f"{said}.")
        return check

    def _absences(self, rule: Rule) -> Iterator[tuple[float, str]]:
        """Each share of rows that the figure lacks, with a clause that says so."""

        def rows(it: Shortfall) -> str:
            return f"{it.k:,} of the {it.n:,} rows behind {it.metric}{rule.where}"

        if rule.against_baseline and (it := self._shortfall("before", rule)).k:
            yield it.share, f"{rows(it)} lack a verdict in the baseline and cannot be compared"
        if (it := self._shortfall("run", rule)).k and not self._gaps_count_against(rule):
            yield it.share, f"{rows(it)} lack a verdict in the run that could have counted against it"
        if rests_on_latency(rule.metric, self.run):
            for whose, run in (("run", self.run), ("baseline", self.baseline if rule.against_baseline else None)):
                if run and (it := untimed(run, rule)).k:
                    yield it.share, f"{it.k:,} of the {it.n:,} requests to be timed in the {whose} have no time"

    def _shortfall(self, side: Side, rule: Rule) -> Shortfall:
        if side not in self._with_gaps:
            return Shortfall(rule.metric)
        whole, answered = (self._statistics(side, rule, it) for it in ("block", "drop"))
        found = shortfall(rule.metric, whole, answered)
        if found.k and side == "before":  # a clean row takes its variants with it
            return shortfall(rule.metric, whole, answered, self._statistics("answered before", rule, "drop"))
        return found

    def _gaps_count_against(self, rule: Rule) -> bool:
        """Whether the run's missing verdicts, as the policy scores them, make this figure worse than the rest do."""
        scored, rest = self._figure("run", rule), self._figure("run", rule, "drop")
        if isinstance(scored, Undefined) or isinstance(rest, Undefined):
            return False
        no_worse = replace(rule, kind="min" if rule.is_floor else "max", limit=rest.value)
        return position(no_worse, scored.value, scored.value) == "fail"

    def _missing(self, whose: str, run: StoredRun | None) -> Iterator[Check]:
        """A check if too many verdicts are missing. The run's own max_no_verdict may have been raised."""
        if run is None or not (gaps := unanswered(run.table)).any():
            return
        said = f"{gaps.sum():,} of {len(gaps):,} verdicts are missing in {whose}"
        if gaps.mean() > self.policy.max_no_verdict:
            yield Check(f"missing verdicts in {whose}", "inconclusive", self._too_many(said))
        if run is self.run:
            self.notes.append(f"{said}. The gate scores them by the policy: on_no_verdict={self.policy.on_no_verdict}.")

    def _too_many(self, said: str) -> str:
        most = self.policy.max_no_verdict
        return f"{said}, more than the policy's max_no_verdict of {most:g}. Mend the cause and run it again."


def _require_fitting_baseline(policy: Policy, run: StoredRun, baseline: StoredRun | None) -> None:
    wanted = any(rule.against_baseline for rule in policy.rules())
    if wanted and baseline is None:
        raise InputError("The policy has max_drop or max_rise, which need a baseline. Add task.baseline=DIR.")
    if baseline is not None and not wanted:
        cure = "Add a limit such as `response/recall: {max_drop: 0.02}`, or leave task.baseline out."
        raise InputError(f"The policy has no limit against a baseline. {cure}")
    if baseline is not None and baseline.folder.samefile(run.folder):
        raise InputError("task.baseline is the run itself, so nothing could be worse. Give the earlier run.")


def _require_within(name: str, limit: float, found: Estimate) -> None:
    low, high = found.span
    if not low <= limit <= high:
        cure = "Rates are fractions: write 0.9 for 90%." if high == 1 else "Give a limit within that."
        raise InputError(f"{name} cannot be {limit:g}: the figure runs from {low:g} to {high:g}. {cure}")


def _require_tag(run: StoredRun, tag: str) -> None:
    if tag in PRIVATE_TAGS:
        raise InputError(f"A gate cannot slice by {tag}, whose values are row text. Slice by category, or use ids.")
    if tag not in tag_names(run.table):
        raise InputError(f"The policy slices by {tag!r}, and the run has no such tag. {suggest_tag(tag, run.table)}")
