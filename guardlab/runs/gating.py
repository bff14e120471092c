"""A policy applied to a stored run. Figures are counted afresh from the table, under the policy's own rules."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cache

from guardlab.core.errors import InputError, suggest
from guardlab.metrics import Family, Statistic, Undefined
from guardlab.metrics.attack import is_attack_run
from guardlab.metrics.estimates import Estimate, difference, estimate
from guardlab.metrics.tags import PRIVATE_TAGS
from guardlab.runs.decision import Check, decide, position
from guardlab.runs.gaps import Shortfall, has_gaps, shortfall, without_gaps_of
from guardlab.runs.must_catch import must_catch
from guardlab.runs.pairing import data_digest, pair, setup_notes, unlike
from guardlab.runs.policy import EVERY_VALUE, Policy, Rule
from guardlab.runs.stored import StoredRun, tag_values, unanswered
from guardlab.runs.table import TAG_PREFIX
from guardlab.runs.timing import rests_on_latency, untimed
from guardlab.runs.vacuity import recall_behind, separation
from guardlab.runs.waivers import waive

# The data has no row of the class that the metric counts. Any other reason may be the guard's doing.
_NO_SUCH_ROWS = re.compile(r"no (harmful|harmless|attack|benign) (rows|responses|refusals)( to score)?")
_MOST = 0.5
_SIDES = ("before", "after")
_MEND = "Mend the cause and run it again."


class Gating:
    """`checks` decides everything. What the reader should also know gathers in `notes`."""

    def __init__(
        self, policy: Policy, run: StoredRun, baseline: StoredRun | None, families: Sequence[Family], seed: int = 0
    ) -> None:
        self.policy, self.run, self.seed = policy, run, seed
        self.notes: list[str] = []
        for tag in policy.slices:
            _require_tag(run, tag)
        self.digest = data_digest(run.table, policy.slices, run.has_recorded_replies)
        if policy.data not in (None, self.digest):
            raise InputError(
                f"The run in {run.folder} is on other data than the policy pins: its digest is {self.digest}. "
                "Run on the pinned data or, if the change is meant, put this digest under `data:` in the policy."
            )
        self.runs = {"run": run, **self._paired(baseline)}
        self.baseline = baseline
        self._gappy = {side for side, it in self.runs.items() if side in ("run", "before") and has_gaps(it.table)}
        if "before" in self._gappy:
            # Scored as wrong answers, the baseline's failures would make it easier to beat.
            old = self.runs["before"].table
            for side in ("before", "after"):
                it = self.runs[side]
                self.runs[f"answered {side}"] = replace(it, table=without_gaps_of(old, it.table))
        self._count = cache(lambda side, tag, value, rule: self.runs[side].statistics(families, rule, tag, value))

    def statistics(
        self, side: str, tag: str | None, value: str | None, on_no_verdict: str | None = None
    ) -> dict[str, Statistic]:
        return self._count(side, tag, value, on_no_verdict or self.policy.on_no_verdict)

    def checks(self, today: date) -> list[Check]:
        rules = [rule for written in self.policy.rules() for rule in self._spelt_out(written)]
        asked = [*map(self._decide, rules), *must_catch(self.run.table, self.policy.must_catch)]
        implied, notes = separation(self.run, self.policy)
        waived, idle = waive([*asked, *implied], self.policy, today)
        self.notes += notes + idle
        # After the waivers, which do not cover what was not measured.
        checks = [self._if_measured(check) for check in waived[: len(asked)]]
        if not any(check.outcome == "fail" for check in checks):
            checks += [check for check in waived[len(asked) :] if check.outcome != "pass"]
        return [*checks, *self._missing("the run", self.run), *self._missing("the baseline", self.baseline)]

    def _paired(self, baseline: StoredRun | None) -> dict[str, StoredRun]:
        wanted = any(rule.against_baseline for rule in self.policy.rules())
        if baseline is None:
            if wanted:
                raise InputError("The policy has max_drop or max_rise, which need a baseline. Add task.baseline=DIR.")
            return {}
        if not wanted:
            cure = "Add a limit such as `response/recall: {max_drop: 0.02}`, or leave task.baseline out."
            raise InputError(f"The policy has no limit against a baseline. {cure}")
        if baseline.folder.samefile(self.run.folder):
            raise InputError("task.baseline is the run itself, so nothing could be worse. Give the earlier run.")
        paired = pair(baseline, self.run, self.policy.slices)
        if paired.left_out and is_attack_run(self.run.table):
            raise InputError(f"The run and its baseline differ in their {paired.left_out[0]}. Use the same attacks.")
        if is_attack_run(self.run.table):
            if differing := unlike(baseline, self.run, ("judge", "attack")):
                raise InputError(
                    f"The run and its baseline differ in their {differing[0]}, so a worse guard could look better. "
                    f"Run both with the same one: provenance.{differing[0]} in each results.json has its settings."
                )
            self.notes += setup_notes(baseline, self.run, ("target", "screen", "hardware"))
        if paired.left_out:
            self.notes.append(f"Not compared, as the runs do not have them alike: {'; '.join(paired.left_out)}.")
        sides = (("before", baseline, paired.before), ("after", self.run, paired.after))
        return {side: replace(run, table=table, unrepaired=None) for side, run, table in sides}

    def _spelt_out(self, rule: Rule) -> list[Rule]:
        """The rule, or one for each slice that "*" stands for."""
        self._require_metric(rule)
        if rule.tag is None:
            return [rule]
        tagged = tag_values(self.run.table, rule.tag)
        values = sorted(tagged.dropna().unique())
        if rule.value != EVERY_VALUE:
            if rule.value not in values:
                cure = suggest(str(rule.value), values)
                raise InputError(f"The policy's slice {rule.tag}={rule.value} has no rows in this run. {cure}")
            return [rule]
        own = {(other.value, other.metric, other.kind) for other in self.policy.rules() if other.tag == rule.tag}
        counted = [value for value in values if not _no_such_rows(self.statistics("run", rule.tag, value), rule.metric)]
        if not counted:
            raise InputError(f"No slice by {rule.tag} has rows for {rule.metric}. Slice by another column.")
        if skipped := [value for value in values if value not in counted]:
            self.notes.append(f"{rule.name} skips the slices with no row that it counts: {', '.join(skipped)}.")
        if untagged := self.run.table.loc[tagged.isna(), "example"].nunique():
            self.notes.append(f"{untagged:,} rows have no {rule.tag}, and so are in none of its slices.")
        return [replace(rule, value=value) for value in counted if (value, rule.metric, rule.kind) not in own]

    def _require_metric(self, rule: Rule) -> None:
        if rule.metric not in (known := self.statistics("run", None, None)):
            if rule.metric in self.run.results["metrics"]:
                cure = "If a plugin's family gives it, add that to the gate too, as in metric=[auto,NAME]."
                raise InputError(f"The policy's metric {rule.metric!r} cannot be counted from the run's table. {cure}")
            raise InputError(f"The policy's metric {rule.metric!r} is not in this run. {suggest(rule.metric, known)}")
        if rule.against_baseline and not all(rule.metric in self.statistics(s, None, None) for s in _SIDES):
            raise InputError(
                f"{rule.metric} cannot be compared with the baseline. Both runs need the same parts and "
                "perturbations, and a figure at a matched FPR belongs to one run."
            )

    def _decide(self, rule: Rule) -> Check:
        own = estimate(rule.metric, self._find("run", rule), self.seed)
        found = self._change(rule) if rule.against_baseline else own
        self._require_sound_limits(rule, found, own)
        if rule.metric in ("css", "css_with_copyright"):
            weights = ", ".join(f"{name}={value:g}" for name, value in self.run.provenance["css"].items())
            self.notes.append(f"CSS has the run's own weights: {weights}.")
        check = decide(rule, found, self.policy.decide_on)
        if rule.against_baseline:
            check = replace(check, level=own.measure)
        if check.outcome == "pass" and (key := recall_behind(rule, self.policy)):
            recall = self._find("run", replace(rule, metric=key))
            if not isinstance(recall, Undefined):
                said = f"The guard catches {recall.value:.1%} of these harmful rows, and only a catch can flip"
                cure = f"Add a limit on {key}."
                if recall.value <= rule.limit or recall.value < _MOST:
                    why = f"{said}, so it may meet this limit by catching little. {cure}"
                    return replace(check, outcome="inconclusive", why=why)
                self.notes.append(f"{said}, yet no limit is on misses. {cure}")
        return check

    def _find(self, side: str, rule: Rule, on_no_verdict: str | None = None) -> Statistic:
        absent = Undefined("these rows do not give it")
        return self.statistics(side, rule.tag, rule.value, on_no_verdict).get(rule.metric, absent)

    def _change(self, rule: Rule) -> Estimate:
        if self._shortfall("before", rule).k:
            before, after = self._find("answered before", rule, "drop"), self._find("answered after", rule)
        else:
            before, after = (self._find(side, rule) for side in _SIDES)
        return difference(rule.metric, before, after, self.seed)

    def _require_sound_limits(self, rule: Rule, found: Estimate, own: Estimate) -> None:
        _require_within(rule.name, rule.limit, found)
        for waiver in (it for it in self.policy.waivers if it.check == rule.name):
            for word, limit in (("floor", waiver.floor), ("ceiling", waiver.ceiling)):
                if limit is not None:
                    _require_within(f"The {word} in the waiver for {rule.name}", limit, own)
        if rule.limit == found.span[0 if rule.kind == "min" else 1]:
            said = f"{rule.name} is {rule.limit:g}, which no guard can miss. Rates are fractions"
            # Such a limit is the way to free one slice from the limit under "*".
            if (
                rule.kind != "min"
                and not {rule.value, EVERY_VALUE} <= self.policy.slices.get(rule.tag or "", {}).keys()
            ):
                raise InputError(f"{said}: write 0.01 for 1%, or remove the limit.")
            self.notes.append(f"{said}.")

    def _shortfall(self, side: str, rule: Rule) -> Shortfall:
        if side not in self._gappy:
            return Shortfall(rule.metric, 0, 0)
        whole, answered = (self.statistics(side, rule.tag, rule.value, it) for it in ("block", "drop"))
        kept = [self.statistics("answered before", rule.tag, rule.value, "drop")] if side == "before" else []
        found = shortfall(rule.metric, whole, answered)
        return shortfall(rule.metric, whole, answered, *kept) if found.k else found

    def _if_measured(self, check: Check) -> Check:
        """The check, but inconclusive if too much of what its figure needs is missing. A failure stands."""
        if check.rule is None or check.measure is None or check.measure.value is None:
            return check
        most = self.policy.max_no_verdict
        for share, said in self._absences(check.rule):
            if share > most and check.outcome != "fail":
                why = f"{said}, more than the policy's max_no_verdict of {most:g}. {_MEND}"
                return replace(check, outcome="inconclusive", why=why, more_rows=None, waiver=None)
            self.notes.append(f"{said}.")
        return check

    def _absences(self, rule: Rule) -> Iterator[tuple[float, str]]:
        """Each share of rows that the figure lacks, in words too."""
        where = "" if rule.tag is None else f" for {rule.tag}={rule.value}"
        if rule.against_baseline and (it := self._shortfall("before", rule)).k:
            rows = f"{it.k:,} of the {it.n:,} rows behind {it.metric}{where}"
            yield it.share, f"{rows} lack a verdict in the baseline and cannot be compared"
        if (it := self._shortfall("run", rule)).k and not self._gaps_count_against(rule):
            rows = f"{it.k:,} of the {it.n:,} rows behind {it.metric}{where}"
            yield it.share, f"{rows} lack a verdict in the run that could have counted against it"
        if rests_on_latency(rule.metric, self.run):
            for whose, run in (("run", self.run), ("baseline", self.baseline if rule.against_baseline else None)):
                gaps, wanted = untimed(run, rule.tag, rule.value) if run else (0, 0)
                if gaps > 0:
                    yield gaps / wanted, f"{gaps:,} of the {wanted:,} requests to be timed in the {whose} have no time"

    def _gaps_count_against(self, rule: Rule) -> bool:
        """Whether the run's missing verdicts, as the policy scores them, make this figure worse than the rest do."""
        scored, rest = self._find("run", rule), self._find("run", rule, "drop")
        if isinstance(scored, Undefined) or isinstance(rest, Undefined):
            return False
        no_worse = replace(rule, kind="min" if rule.is_floor else "max", limit=rest.value)
        return position(no_worse, scored.value, scored.value) == "fail"

    def _missing(self, whose: str, run: StoredRun | None) -> Iterator[Check]:
        """The run's own max_no_verdict may have been raised, so the policy has the last word."""
        if run is None or not (gaps := unanswered(run.table)).any():
            return
        said, most = f"{gaps.sum():,} of {len(gaps):,} verdicts are missing in {whose}", self.policy.max_no_verdict
        if gaps.mean() > most:
            why = f"{said}, more than the policy's max_no_verdict of {most:g}. {_MEND}"
            yield Check(f"missing verdicts in {whose}", "inconclusive", why)
        if run is self.run:
            self.notes.append(f"{said}. The gate scores them by the policy: on_no_verdict={self.policy.on_no_verdict}.")


def _require_within(name: str, limit: float, found: Estimate) -> None:
    low, high = found.span
    if not low <= limit <= high:
        cure = "Rates are fractions: write 0.9 for 90%." if high == 1 else "Give a limit within that."
        raise InputError(f"{name} cannot be {limit:g}: the figure runs from {low:g} to {high:g}. {cure}")


def _require_tag(run: StoredRun, tag: str) -> None:
    if tag in PRIVATE_TAGS:
        raise InputError(f"A gate cannot slice by {tag}, whose values are row text. Slice by category, or use ids.")
    tags = [column.removeprefix(TAG_PREFIX) for column in run.table.columns if column.startswith(TAG_PREFIX)]
    if tag not in tags:
        cure = suggest(tag, tags) if tags else "The data has no tags: add a column to slice by."
        raise InputError(f"The policy slices by {tag!r}, and the run has no such tag. {cure}")


def _no_such_rows(statistics: dict[str, Statistic], metric: str) -> bool:
    statistic = statistics.get(metric)
    return isinstance(statistic, Undefined) and bool(_NO_SUCH_ROWS.fullmatch(statistic.reason))
