"""Runs that name one file or model, but read it before and after a change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from guardlab.report.blocks import Finding
from guardlab.report.sweep.jobs import FoundJob
from guardlab.report.sweep.labels import quoted

# A component, its setting that names the input, and the digest of that in the provenance.
_INPUTS = (
    ("dataset", "path", "sha256"),
    ("train", "path", "sha256"),
    ("guard", "model", "weights_sha256"),
    ("guard", "fn", "source_sha256"),
)


def mixed_versions(jobs: Sequence[FoundJob]) -> Iterator[Finding]:
    runs = [(job, job.run.provenance) for job in jobs if job.run]
    runs.sort(key=lambda run: str(run[1].get("created")))
    for component, key, recorded in _INPUTS:
        readers: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
        for job, provenance in runs:
            config, found = job.config.get(component) or {}, provenance.get(component) or {}
            if config.get(key) and found.get(recorded):
                # One folder may hold several files or models, and a repair records the model that it made.
                same = (config[key], config.get("revision"), found.get("source"), found.get("model"))
                readers[tuple(map(str, same))].append((job.name, found[recorded]))
        for (name, *_), read in readers.items():
            if older := [job for job, version in read if version != read[-1][1]]:
                text = f"{component}.{key}={name} changed between the runs. Not made with its latest version"
                yield Finding(f"{text}: {quoted(older, 8)}. Repeat those before you rely on a comparison.", "bad")
