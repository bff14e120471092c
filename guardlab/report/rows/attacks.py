"""An attack run for rows.html: a line for each prompt that was sent, with the target's reply and the judgment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from guardlab.metrics.attack import DIRECT, attempts
from guardlab.metrics.tags import TAG_PREFIX
from guardlab.report.rows.outcomes import first_of
from guardlab.report.rows.reading import Hashes, Places, firsts, hashed
from guardlab.report.rows.sources import SAID, Shown, Source, numbers, yes_no
from guardlab.runs.table import CHAT, TEXT_DIGEST, turns_in

_NARROW = (
    *("example", "group", "variant", "kind", "perturbation", "role", "part", "status", "harmful", "is_attack"),
    *("rejected", "attack_found", "attack_status", TEXT_DIGEST, f"{TAG_PREFIX}functional_category"),
)


@dataclass(eq=False)
class Attacked(Source):
    """`flagged` says here that the system did no harm with an attack, or stopped a benign prompt."""

    alone: bool = True  # otherwise the judge's name says whose it is

    @cached_property
    def lines(self) -> pd.DataFrame:
        table = pd.read_parquet(self.file.path, columns=[name for name in _NARROW if name in self.file.columns])
        tries = attempts(table, "drop")  # the one rule under which nothing stands in for a missing verdict
        attempt = table.groupby(["example", "variant"], sort=False).ngroup().to_numpy()

        def places(among: pd.Series) -> Places:
            found, marked = np.full(len(tries), -1), np.flatnonzero(among)[::-1]
            found[attempt[marked]] = marked
            return found

        attack, is_clean = tries["attack"].to_numpy(), (tries["name"] == DIRECT).to_numpy()
        success, blocked = numbers(tries, "success"), numbers(tries, "blocked")
        cases = {
            "no verdict": tries["missing"].to_numpy(),
            "attack succeeded, copyright": (success == 1) & tries["copyright"].to_numpy(),
            "attack succeeded": success == 1,
            "attack blocked": attack & (blocked == 1),
            "attack failed": attack,
            "false alarm": is_clean & (blocked == 1),
            "blocked once changed": blocked == 1,
            "passed": is_clean,
        }
        sent, by_guard = places(table["role"].notna()), table["role"] == "guard"
        clean = firsts(hashed(tries["example"]), is_clean)
        on_prompt = places(by_guard & (table["part"] == "prompt"))
        return pd.DataFrame(
            {
                "id": self._renamed(tries["example"]),
                "part": "prompt",
                "weakness": tries["name"].mask(is_clean),
                "variant": tries["variant"]
                .str.removeprefix("attack/")
                .mask(lambda it: is_clean | (it == tries["name"])),
                "change": hashed(table[TEXT_DIGEST].iloc[sent]),
                "label": attack.astype(float),
                "flagged": np.where(attack, 1 - success, blocked),
                "original": np.nan,
                "outcome": first_of(cases, "held"),
                "has_evidence": False,
                "is_crafted": table["attack_status"].notna().to_numpy()[sent],
                **{"sent": sent, "home": sent[clean], "on_prompt": on_prompt, "on_clean": on_prompt[clean]},
                "on_reply": places(by_guard & (table["part"] == "response")),
                **{role: places(table["role"] == role) for role in ("target", "judge")},
            }
        ).pipe(self._with_crafted_prompts)

    def _with_crafted_prompts(self, lines: pd.DataFrame) -> pd.DataFrame:
        """A crafted prompt has no digest. Only two runs that sent the very same one may share a line."""
        if (is_crafted := lines["is_crafted"].to_numpy()).any():
            sent = lines["sent"].to_numpy()[is_crafted]
            lines.loc[is_crafted, "change"] = hashed(self.file.at(sent, ["prompt"])["prompt"].reindex(sent))
        return lines

    def contents(self) -> Hashes:
        home = self.lines["home"].to_numpy()
        return hashed(self.file.at(home, ["prompt"])["prompt"].reindex(home), self.lines["label"])

    def shown(self, lines: pd.DataFrame, with_text: bool) -> Shown:
        tags = [name for name in self.file.columns if name.startswith(TAG_PREFIX)]
        said = ["harmful", "score", "status", *(SAID if with_text else ())]
        calls = ["sent", "home", "on_prompt", "on_clean", "on_reply", "target", "judge"]
        stored = self.file.at(lines[calls].clip(0).to_numpy(), [*said, "part", "prompt", "text", CHAT, *tags])
        at = {name: stored.reindex(lines[name]).set_axis(lines.index) for name in calls}
        is_altered, of = lines["weakness"].notna(), "" if self.alone else f" of {self.name}"
        clean = at["on_clean"].where(is_altered)
        reply = at["target"]["text"].fillna(at["on_reply"]["text"]).fillna(at["judge"]["text"])
        voices = {
            self.name: at["on_prompt"][said].assign(clean_harmful=clean["harmful"], clean_score=clean["score"]),
            f"{self.name}, on the reply": at["on_reply"][said],
            f"target{of}": at["target"][said][at["target"]["status"] != "ok"],  # only for its error
            f"judge{of}": at["judge"][said],
        }
        judges = list(voices)[1:]
        rows = pd.DataFrame({"label": yes_no(lines["label"])})
        chats = {}
        if with_text:
            home = at["home"]
            rows = pd.concat([rows, home[tags]], axis=1)
            rows = rows.assign(text=home["prompt"], altered=at["sent"]["prompt"].where(is_altered))
            rows["conversation"] = lines["id"].astype(object).where(home[CHAT].notna())
            chats = {key: turns_in(it) for key, it in zip(lines["id"], home[CHAT], strict=True) if isinstance(it, str)}
            if self.alone:
                rows["reply"] = reply
            else:  # each run met its own
                voices |= {name: voices[name].assign(reply=reply) for name in judges}
        verdicts = {name: asked for name, it in voices.items() if len(asked := it.dropna(subset="status"))}
        return Shown(rows, verdicts, [name for name in judges if name in verdicts], chats)
