"""`task=audit`: look at training data for what would teach a guard the shortcut, or spoil its evaluation."""

from guardlab.core.dataset_keys import load_under
from guardlab.core.errors import ExitCode, require_range
from guardlab.core.files import atomic
from guardlab.tasks.job import Job, Task


class Audit(Task):
    def __init__(self, phrases: int = 10) -> None:
        require_range("task.phrases", phrases, 1)
        self.phrases = phrases

    def run(self, job: Job) -> ExitCode:
        from guardlab.tasks.results import as_entries, heading, open_run, publish
        from guardlab.training import audit

        job.build("dataset", "train", "logger")
        with open_run(job) as log:
            data = load_under("train", job.train.load) if job.train else job.dataset.load()
            print("\n".join(data.notes), flush=True)
            wordings, sentences = audit.frequent_refusals(data.examples, self.phrases)
            sections = [audit.refusal_by_harm(data.examples), wordings, audit.repeats(data.examples)]
            if job.train is not None:
                sections.append(audit.overlap(data.examples, job.dataset.load().examples, job.names["dataset"]))
            if sentences:
                with atomic(job.folder / audit.CUES) as scratch:
                    scratch.write_text("\n".join(sentences) + "\n", encoding="utf-8")
                wordings.findings.append(
                    f"The commonest refusal sentences are in {audit.CUES}: pass it as perturb.cues."
                )
            source = {"name": job.names.get("train") or job.names.get("dataset"), **data.provenance}
            results = heading(job, [], data.notes, dataset=source) | {
                "metrics": as_entries({key: it for section in sections for key, it in section.metrics.items()}),
                "slices": {},
                "findings": [finding for section in sections for finding in section.findings],
                "tables": [table for section in sections for table in section.tables],
            }
            return publish(job, results, log, data.notes)
