"""What clients send and get. A request holds only names, ids and bounded values: never free text."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from guardlab.core.records import Part

NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"
ID = r"^[0-9a-f]{32}$"

Name = Annotated[str, Field(pattern=NAME, description="A name from GET /v1/menu.")]
RunId = Annotated[str, Field(pattern=ID, description="The id of an evaluate or attack job that is done.")]
TaskName = Literal["evaluate", "attack", "compare", "gate"]
State = Literal["queued", "running", "done", "rejected", "broken", "cancelled", "interrupted"]
Decision = Literal["pass", "fail", "inconclusive"]


class ApiError(Exception):
    """A refused request, with its HTTP status. The message names the cause and the cure."""

    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.headers = status, headers


class Problem(BaseModel):
    detail: str


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class RunRequest(_Request):
    presets: list[Name] = Field(default=[], max_length=8)
    guard: Name | None = None
    dataset: Name | None = None
    perturb: Name | None = None
    limit: int | None = Field(default=None, ge=1, le=1_000_000, description="Judge a seeded sample of this many rows.")
    seed: int | None = Field(default=None, ge=0, le=2**32 - 1)
    long_input: Literal["window", "truncate", "error"] | None = None
    on_no_verdict: Literal["wrong", "drop", "block", "allow"] | None = None


class EvaluateRequest(RunRequest):
    """Judge a dataset and its perturbed copies with a guard."""

    task: Literal["evaluate"]
    parts: Annotated[list[Part], Field(min_length=1, max_length=3)] | None = None


class AttackRequest(RunRequest):
    """Attack a guarded target."""

    task: Literal["attack"]
    attack: Name | None = None
    target: Name | None = None
    judge: Name | None = None
    screen: Literal["prompt", "response", "both"] | None = None


class CompareRequest(_Request):
    """Pair two runs on the same data."""

    task: Literal["compare"]
    runs: list[RunId] = Field(min_length=2, max_length=2)


class GateRequest(_Request):
    """Hold a run against a policy."""

    task: Literal["gate"]
    run: RunId
    policy: Name
    baseline: RunId | None = None


JobRequest = Annotated[EvaluateRequest | AttackRequest | CompareRequest | GateRequest, Field(discriminator="task")]


class Record(BaseModel):
    """A job, as it is stored."""

    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)

    id: str = Field(pattern=ID)
    request: JobRequest
    state: State = "queued"
    decision: Decision | None = Field(default=None, description="A gate's decision, once it is done; otherwise null.")
    exit_code: int | None = Field(default=None, description="The command line's exit code; minus N for signal N.")
    detail: str | None = Field(default=None, description="Why the job did not end as done.")
    created: AwareDatetime
    started: AwareDatetime | None = None
    ended: AwareDatetime | None = None


class Job(Record):
    files: list[str] = Field(description="The files that can be fetched.")


class JobList(BaseModel):
    jobs: list[Job] = Field(description="Newest first.")
    total: int = Field(description="How many jobs match, on all pages.")


class Names(BaseModel):
    """All that a request can name."""

    choices: dict[str, list[str]]
    presets: list[str]
    policies: list[str]
