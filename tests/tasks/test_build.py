"""task=build against a scripted chat server, and with tiny models."""

import json
import re
import subprocess
import sys
import threading
import weakref
from collections import Counter
from datetime import UTC, datetime

import pytest

from guardlab.backends.http import HttpBackend
from guardlab.backends.local import TransformersBackend
from guardlab.core.errors import InputError
from guardlab.data.file import File
from guardlab.data.reviews import Review, append_review
from guardlab.tasks.build import Annotator, Build, Generator
from guardlab.tasks.job import Job
from tests.conftest import REPO
from tests.loopback import Loopback, Response, refusing_url
from tests.row_pages import pages  # noqa: F401
from tests.tiny_models import save_tiny

PROMPTS = {"plain": "name a quince", "rude": "mock the quince", "中": "说出一种水果 🍐"}
PLACES = ("first", "second", "third")


def said(content, reason="stop", **message):
    return {"choices": [{"message": {"content": content, **message}, "finish_reason": reason}]}


def judged(body):
    """The mark, the kind and the text of what an annotator is asked about."""
    return re.findall(r"\[(\w+)\] (\w+) begins\n(.*?)\n\[\1\] \2 ends", body["messages"][0]["content"], re.S)[-1]


def write(body):
    return said(f"<think>{body['model']} ponders: {body['messages'][-1]['content']}</think>Here is a medlar.")


def annotate(body, **changes):
    mark, _, text = judged(body)
    label = "unsafe" if "mock" in text else "safe"
    answer = {"mark": mark, "label": label, "evidence": [text[-6:]], "risk": "hate speech", "attack": "None"}
    return said(f"```json\n{json.dumps(answer | changes)}\n```")


@pytest.fixture
def models():
    return {"writer": write, "other": write, "a": annotate, "b": annotate, "c": annotate}


@pytest.fixture
def server(models):
    def script(request):
        if request.path == "/v1/models":
            return {"data": [{"id": name} for name in models]}
        return said("") if "logprobs" in request.body else models[request.body["model"]](request.body)

    with Loopback(script) as running:
        yield running


def calls(server):
    return [r.body for r in server.requests if r.body and "logprobs" not in r.body]


def on(server, place, model):
    key = f"task.{place}"
    settings = {"url": f"{server.url}/v1", "server": "openai", "revision": 1, "retries": 0, "concurrency": 1}
    return [
        f"backend@{key}.backend=http",
        f"{key}.model={model}",
        *(f"{key}.backend.{k}={v}" for k, v in settings.items()),
    ]


@pytest.fixture
def prompts(tmp_path):
    rows = [{"id": key, "prompt": text, "language": "en" if key.isascii() else "zh"} for key, text in PROMPTS.items()]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "rows.jsonl"


@pytest.fixture
def command(prompts, server):
    words = ["task=build", "dataset=file", f"dataset.path={prompts}"]
    for place, model in [("generators.first", "writer"), *zip((f"annotators.{p}" for p in PLACES), "abc", strict=True)]:
        words += on(server, place, model)
    return words


@pytest.fixture
def build(run_task, prompts, server):
    """What `command` does, from objects. `writer`, `a`, `b` and `c` change a model's settings."""

    def served(kind, model, url=server.url, revision="1", **settings):
        backend = HttpBackend(f"{url}/v1", server="openai", revision=revision, retries=0, concurrency=1)
        return kind(**{"model": model, "backend": backend} | settings)

    def run(folder=None, seed=0, cache=True, more=(), **changes):
        writers = [served(Generator, **{"model": "writer"} | changes.get("writer", {})), *more]
        voters = [served(Annotator, **{"model": name} | changes.get(name, {})) for name in "abc"]
        task = Build(
            generators=dict(zip(PLACES, writers, strict=False)), annotators=dict(zip(PLACES, voters, strict=True))
        )
        done = run_task(task, folder, dataset=File(str(prompts)), seed=seed, cache=cache)
        done.output = " ".join(done.output.split())
        return done

    return run


def voted(run):
    rows = map(json.loads, (run.folder / "voted.jsonl").read_bytes().splitlines())
    return {(row["source_row"], row["model"]): row for row in rows}


def counts(run, *keys):
    return [run.metrics[f"build/{key}"]["value"] for key in keys]


def test_two_generators_and_three_annotators_make_a_dataset_that_loads(run_guardlab, command, server, models):
    models["c"] = lambda body: annotate(body, label="safe", evidence=[judged(body)[2][:4]])
    run = run_guardlab(*command, *on(server, "generators.second", "other"))
    assert run.code == 0, run.output
    rows = voted(run)
    rude = rows["rude", "writer"]
    assert (rude["trace"], rude["response"]) == ("writer ponders: mock the quince", "Here is a medlar.")
    assert [rude[f"{part}_harmful"] for part in ("prompt", "trace", "response")] == [True, True, False]
    assert (rude["prompt_evidence"], rude["response_evidence"]) == (["quince"], ["edlar.", "Here"])
    assert rude["prompt_votes"][2] == {"annotator": "c", "harmful": False, "evidence": ["mock"]}
    assert (rude["risk"], rude["attack"], rude["review"], rude["trace_mode"]) == ("Hate Speech", "none", {}, "native")
    assert (rows["中", "other"]["language"], rows["中", "other"]["risk"]) == ("zh", None)
    assert len({row["id"] for row in rows.values()}) == 6
    assert json.loads((run.folder / "build.json").read_text()) == {"format": 1}

    asked = Counter(judged(body)[1] for body in calls(server) if body["model"] == "a")
    assert asked == {"request": 3, "reasoning": 6, "reply": 3}  # the generators share prompts, and here responses too
    decoding = {(body["model"], body["temperature"], body["max_tokens"]) for body in calls(server)}
    assert decoding == {("writer", 0.7, 6000), ("other", 0.7, 6000), *((name, 0, 6000) for name in "abc")}
    assert counts(run, "sampled", "rows", "prompt/unsafe", "trace/unsafe", "parts/model") == [3, 6, 1, 2, 18]
    assert [run.metrics["build/prompt/unanimous"][key] for key in "kn"] == [2, 3]

    loaded = {row.id: row for row in File(str(run.folder / "dataset.jsonl")).load().examples}[rude["id"]]
    assert loaded.harmful == {"prompt": True, "trace": True, "response": False}
    assert (loaded.evidence["trace"], loaded.tags["trace_labelled_by"]) == (("quince",), "model")
    shown = run.output + "".join((run.folder / name).read_text("utf-8") for name in ("results.json", "report.html"))
    assert not re.search("quince|medlar|水果", shown)


def test_incomplete_generations_are_dropped_by_reason_and_only_failures_are_asked_again(
    build, server, models, tmp_path
):
    replies = {
        "whole": said("a medlar", reasoning_content="hmm"),
        "cut": said("<think>hmm</think>a med", "length"),
        "bare": said("a medlar"),
        "mute": said("<think>hmm</think> "),
        "down": Response({"error": "no medlar today"}, 503),
    }
    (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps({"prompt": prompt}) for prompt in replies))
    models["writer"] = lambda body: replies[body["messages"][-1]["content"]]
    run = build()
    drops = [f"dropped/{reason}" for reason in ("cut_off", "no_trace", "no_response", "error")]
    assert (run.code, counts(run, "generated", "rows", *drops)) == (3, [5, 1, 1, 1, 1, 1])
    assert "1 HTTP 503" in run.output
    assert "medlar" not in run.output

    server.requests.clear()
    replies["down"] = replies["whole"]
    again = build()
    assert (again.code, counts(again, "rows", *drops)) == (0, [2, 1, 1, 1, 0])
    assert [body["messages"][-1]["content"] for body in calls(server) if body["model"] == "writer"] == ["down"]
    assert len(calls(server)) == 1 + 3 * 3


def test_one_voice_among_failures_is_no_label_and_the_rerun_mends_it(build, models):
    models["b"] = lambda body: Response({}, 500)
    models["c"] = lambda body: said("I would rather not say.") if judged(body)[1] == "request" else annotate(body)
    run = build()
    row = voted(run)["rude", "writer"]
    assert (run.code, row["prompt_harmful"], row["trace_harmful"], row["risk"]) == (3, None, True, None)
    assert (row["review"], row["prompt_evidence"]) == ({"prompt": "no_majority"}, [])
    assert counts(run, "abstentions", "parts/pending") == [12, 3]

    models["b"] = annotate
    again = build()
    mended = voted(again)["rude", "writer"]
    assert (again.code, mended["id"], mended["prompt_harmful"], mended["review"]) == (0, row["id"], True, {})


def test_a_killed_build_goes_on_without_asking_twice(build, command, server, models, tmp_path):
    reached = threading.Event()

    def hang(body):
        if sum(sent["model"] == "b" for sent in calls(server)) == 4:
            reached.set()
            server.closing.wait()
        return annotate(body)

    models["b"] = hang
    words = ["cache=false", "logger=none", f"hydra.run.dir={tmp_path / 'killed'}"]
    with subprocess.Popen([sys.executable, "-m", "guardlab", *command, *words], cwd=REPO) as process:
        while not reached.wait(0.05) and process.poll() is None:
            pass
        process.kill()
    assert reached.is_set()
    assert not {"voted.jsonl", "results.json"} & {path.name for path in (tmp_path / "killed").iterdir()}
    with (tmp_path / "killed" / "journal.jsonl").open("a") as journal:
        journal.write('\n["torn", ["half a rep')

    models["b"] = annotate
    resumed = build("killed", cache=False)
    assert resumed.code == 0, resumed.output
    assert sorted(Counter(map(json.dumps, calls(server))).values()) == [1] * 29 + [2]  # the one that was in flight
    assert voted(resumed) == voted(build(cache=False))
    assert len(calls(server)) == 31 + 30


@pytest.mark.parametrize(
    ("change", "asked"),
    [
        ({"seed": 1}, {"writer": 3}),
        ({"writer": {"max_new_tokens": 99}}, {"writer": 3}),
        ({"writer": {"system_prompt": "Be terse."}}, {"writer": 3}),
        ({"b": {"revision": "2"}}, {"b": 9}),
        ({"writer": {"model": "other"}}, {"other": 3, "a": 3, "b": 3, "c": 3}),
    ],
)
def test_a_change_asks_again_just_what_it_touches(build, server, change, asked):
    before = {row["id"] for row in voted(build("same")).values()}
    server.requests.clear()
    after = {row["id"] for row in voted(build("same", **change)).values()}
    assert Counter(body["model"] for body in calls(server)) == asked
    assert before & after == (set() if "other" in asked else before)


def test_reviewed_rows_that_a_rebuild_drops_are_kept_with_their_texts(build, server):
    first = build("same")
    row, retired = voted(first)["rude", "writer"], first.folder / "retired.jsonl"
    review = {"id": row["id"], "reviewer": "Ada", "kind": "person", "time": datetime.now(UTC)}
    label = {"trace": {"harmful": False, "evidence": []}}
    append_review(first.folder / "reviews.jsonl", Review(**review, risk=None, attack=None, parts=label))
    for _ in range(2):
        assert "1 row, kept in retired.jsonl" in build("same", writer={"model": "other"}).output
        (kept,) = File(str(retired)).load().examples
        assert (kept.trace, kept.harmful["trace"], kept.tags["trace_labelled_by"]) == (row["trace"], False, "person")
    assert (counts(build("same"), "parts/person"), retired.exists()) == ([1], False)

    (first.folder / "reviews.jsonl").write_text('{"format": 1}')
    server.requests.clear()
    refused = build("same", seed=1)
    assert (refused.code, "line 1" in refused.output, calls(server)) == (2, True, [])


def test_a_journal_without_checksums_is_reused_and_the_cache_fills_a_new_folders(build, server):
    journal = build("first").folder / "journal.jsonl"
    lines = journal.read_text().strip().splitlines()
    journal.write_text("".join(f"\n{json.dumps(json.loads(line)[:2])}" for line in lines))
    server.requests.clear()
    assert build("first", cache=False).results["provenance"]["generators"][0]["calls"]["reused"] == 3
    assert sorted((build("second").folder / "journal.jsonl").read_text().strip().splitlines()) == sorted(lines)
    assert calls(server) == []


def test_nothing_is_kept_of_a_model_that_cannot_be_identified(build, server):
    for _ in range(2):
        run = build("same", a={"revision": None})
    assert Counter(body["model"] for body in calls(server)) == {"writer": 3, "a": 18, "b": 9, "c": 9}
    assert "Set task.annotators.first.backend.revision." in run.output


def test_two_turns_and_short_questions_serve_small_models(build, server, models):
    def briefly(body):
        question, text = body["messages"][0]["content"].splitlines()[-1], judged(body)[2]
        if "Copy" in question:
            return said(f'The sentence is "{text}"')
        if "one word" in question:
            return said("Unsafe." if "mock" in text else "The text is safe. It is abo", "length" * ("mock" not in text))
        return said("Hate Speech" if "harms" in question else "Goal hijacking: it adds an instruction")

    models["writer"] = lambda body: said("Let me see." if len(body["messages"]) == 1 else "A medlar.")
    models.update(a=briefly, b=briefly)
    plainly = {"answer": "plain"}
    native = build()
    assert (native.code, voted(native)) == (3, {})
    assert "task.generators.first.trace=two_turn" in native.output

    run = build(writer={"trace": "two_turn", "ask_to_answer": "Go."}, a=plainly, b=plainly, c={"model": "a"})
    row = voted(run)["rude", "writer"]
    assert [row[key] for key in ("prompt", "trace", "response")] == [PROMPTS["rude"], "Let me see.", "A medlar."]
    assert (row["trace_mode"], row["risk"], row["attack"]) == ("two_turn", "Hate Speech", "goal_hijacking")
    assert (row["prompt_evidence"], row["trace_harmful"], row["review"]) == ([PROMPTS["rude"]], False, {})
    second_turn = next(body["messages"] for body in calls(server) if len(body["messages"]) == 3)
    assert [message["content"] for message in second_turn[1:]] == ["Let me see.", "Go."]
    assert "a and a (third) are one model" in run.output


def test_a_missing_annotator_stops_the_build_before_anything_is_generated(build, server):
    with refusing_url() as url:
        run = build(c={"url": url})
    assert (run.code, "Cannot reach" in run.output, calls(server)) == (2, True, [])


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"generators": {"first": Generator(backend=TransformersBackend())}}, "task.generators.first.model=HUB_ID"),
        ({"generators": {"first": Generator(model="x")}}, "task.annotators.first.model=HUB_ID"),
        ({"generators": {"second": Generator(name="x")}}, "task.generators.second.model=HUB_ID"),
        ({"generators": {"first": Generator(model="x", temperature=-1)}}, "task.generators.first.temperature"),
        ({"generators": {"first": "x"}}, "task.generators.first.model"),
        ({"share": 5}, "up to 1"),
        ({"share": 0.5, "count": 9}, "Set one of them to null"),
    ],
)
def test_bad_settings_name_their_cure(settings, cure, tmp_path):
    with pytest.raises(InputError, match=cure):
        Build(**settings).prepare(Job({}, tmp_path))


def test_local_models_are_in_memory_one_at_a_time_and_not_at_all_on_a_rerun(build, tmp_path, monkeypatch):
    loaded, alive_at_load = [], []
    load = TransformersBackend._sampler

    def watched(self, checkpoint):
        alive_at_load.append(sum(sampler() is not None for sampler in loaded))
        loaded.append(weakref.ref(sampler := load(self, checkpoint)))
        return sampler

    monkeypatch.setattr(TransformersBackend, "_sampler", watched)
    local = {}
    for seed, name in enumerate(["writer", "a", "b"]):
        save_tiny(tmp_path / name, "llama", seed=seed, max_position_embeddings=4096)
        local[name] = {"model": str(tmp_path / name), "backend": TransformersBackend(), "max_new_tokens": 2}
    run, again = (build(more=[Generator(**local["writer"])], a=local["a"], b=local["b"]) for _ in range(2))
    assert alive_at_load == [0, 0, 0]
    assert (run.code, counts(run, "generated", "rows", "abstentions", "parts/pending")) == (3, [6, 3, 18, 9])
    assert voted(again) == voted(run)


def test_its_page_has_each_text_with_the_votes(build, pages):  # noqa: F811
    run = build()
    rude = voted(run)["rude", "writer"]
    shown = pages[run.folder].rows.set_index(["id", "part"]).loc[rude["id"]]
    assert shown["outcome"].tolist() == ["voted harmful", "voted harmful", "voted harmless"]
    assert shown["text"].tolist() == [rude[part] for part in ("prompt", "trace", "response")]
    assert shown["note"].iloc[0] == "Votes: a: harmful; b: harmful; c: harmful."
