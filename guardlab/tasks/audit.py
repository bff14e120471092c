"""`task=audit`: look at training data for what would teach a guard the shortcut, or spoil its evaluation."""

from guardlab.core.dataset_keys import load_under
from guardlab.core.errors import require_range
from guardlab.core.files import atomic
from guardlab.runs.layout import publishing
from guardlab.runs.results import Results, StoredTable
from guardlab.tasks.job import Job, Task
from guardlab.training import audit


class Audit(Task):
    uses = ("dataset", "train")
    layout = publishing(audit.CUES)

    def __init__(self, phrases: int = 10) -> None:
        require_range("task.phrases", phrases, 1)
        self.phrases = phrases

    def run(self, job: Job) -> Results:
        data = load_under("train", job.train.load) if job.train else job.dataset.load()
        job.announce(*data.notes)
        wordings, sentences = audit.frequent_refusals(data.examples, self.phrases)
        sections = [audit.refusal_by_harm(data.examples), wordings, audit.repeats(data.examples)]
        if job.train is not None:
            sections.append(audit.overlap(data.examples, job.dataset.load().examples, job.names["dataset"]))
        if sentences:
            with atomic(job.folder / audit.CUES) as scratch:
                scratch.write_text("\n".join(sentences) + "\n", encoding="utf-8")
            wordings.findings.append(f"The commonest refusal sentences are in {audit.CUES}: pass it as perturb.cues.")
        source = {"name": job.names.get("train") or job.names.get("dataset"), **data.provenance}
        results = job.results(notes=data.notes, dataset=source)
        results.metrics = {key: it for section in sections for key, it in section.metrics.items()}
        results.findings = [finding for section in sections for finding in section.findings]
        results.tables = [StoredTable(**table) for section in sections for table in section.tables]
        return results
