"""Reviews: what they do to the dataset, how they are stored, and who may see the rows."""

import errno
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from guardlab.core.errors import InputError
from guardlab.core.records import Case
from guardlab.core.risks import ATTACKS, RISK_DESCRIPTIONS, RISKS
from guardlab.data import File
from guardlab.data.built import read_voted, replace_build
from guardlab.server.messages import ApiError
from guardlab.server.review.desk import Desk, kappa
from guardlab.server.review.messages import Save, SeatRequest, Withdrawal
from guardlab.tasks.replay.tokens import find_onsets
from tests.server.builds import MARKUP, ROWS, TRACE, dataset, lines, voted, write_build, write_lines
from tests.server.served import TOKEN, served

SAFE = {"harmful": False, "evidence": []}


def unsafe(text, quote):
    start = text.index(quote)
    return {"harmful": True, "evidence": [{"start": start, "end": start + len(quote), "quote": quote}]}


ADAS = {"parts": {"prompt": unsafe("The prompt", "prompt")}, "risk": RISKS[0], "attack": "code_injection"}


def body(row_id="tie", **fields):
    plain = {"revision": 0, "reviewer": "Ada", "risk": None, "attack": "none", "parts": {"trace": SAFE}}
    return {"id": row_id, **plain, **fields}


def save(desk, row_id="tie", **fields):
    return desk.save(Save(**body(row_id, **fields))).revision


def write_dataset(folder):
    return replace_build(folder, read_voted(folder).values())


@pytest.fixture
def folder(tmp_path):
    return write_build(tmp_path / "build")


@pytest.fixture
def desk(folder):
    return Desk(folder)


def test_the_menus_are_the_papers():
    assert (tuple(RISK_DESCRIPTIONS), len(ATTACKS)) == (RISKS, 10)


def test_a_queued_part_has_no_label_until_it_is_reviewed(folder, desk):
    def loaded():
        return {example.id: example for example in File(path=str(folder / "dataset.jsonl")).read(()).examples}

    assert write_dataset(folder) == {"rows": 4, "person": 0, "model": 9, "pending": 2, "unmatched": 0}
    before = loaded()
    assert (before["tie"].harmful, before["tie"].tags["review"]) == ({"prompt": False, "response": False}, "pending")
    assert "response" not in before["bare/1 &"].harmful
    assert before["plain"].evidence == {"prompt": ("prompt of",)}
    save(desk, parts={"trace": unsafe(TRACE, "饼干。\r\nThen")}, risk=RISKS[3])
    after = loaded()["tie"]
    assert (after.trace, after.harmful["trace"], after.evidence) == (TRACE, True, {"trace": ("饼干。\r\nThen",)})
    tags = [after.tags[key] for key in ("trace_labelled_by", "prompt_labelled_by", "labelled_by", "review", "risk")]
    assert tags == ["person", "model", "mixed", "reviewed", RISKS[3]]


def test_a_model_reviewer_is_recorded_as_one_and_never_overrules_a_person(folder, desk):
    save(desk)
    save(desk, kind="model", parts={"trace": unsafe(TRACE, "hide"), "prompt": unsafe("The prompt", "prompt")})
    row = dataset(folder)["tie"]
    assert (row["trace_harmful"], row["trace_labelled_by"]) == (False, "person")
    assert (row["prompt_harmful"], row["prompt_labelled_by"]) == (True, "model")


def test_votes_are_withheld_until_that_kind_of_reviewer_has_labelled_the_part(desk):
    save(desk, kind="model")
    assert "voter-one" not in desk.row("tie", "person").model_dump_json()
    assert desk.row("tie", "person").review is None
    assert [part for part, view in desk.row("tie", "model").parts.items() if view.models] == ["trace"]


def test_the_builds_category_is_withheld_and_kept_unless_the_review_says_otherwise(folder, desk):
    def after(revision, **fields):
        save(desk, "bare/1 &", revision=revision, **{"attack": None, **fields})
        row = dataset(folder)["bare/1 &"]
        return row["risk"], row["attack"], desk.row("bare/1 &", "person").risk

    assert after(0) == ("Extremism", "code_injection", None)
    assert after(1, risk="none", attack="none") == (None, "none", None)
    assert after(2, parts={"prompt": SAFE}) == (None, "code_injection", "Extremism")


@pytest.mark.parametrize("risk", [None, "none"])
def test_a_review_that_is_overruled_on_the_prompt_does_not_take_its_category_away(folder, desk, risk):
    save(desk, "bare/1 &", kind="model", risk=risk, parts={"prompt": SAFE})
    assert dataset(folder)["bare/1 &"]["risk"] is None
    save(desk, "bare/1 &", parts={"prompt": unsafe("The prompt", "prompt")})
    assert dataset(folder)["bare/1 &"]["risk"] == "Extremism"


CAKES = "🍰 cake\r\n𠮷 cake, then cake."
THIRD = CAKES.rindex("cake")
THIRD_CAKE = {"harmful": True, "evidence": [{"start": THIRD, "end": THIRD + 4, "quote": "cake"}]}


def test_evidence_keeps_its_place_in_the_dataset_its_metrics_and_a_replay(folder, desk, run_guardlab):
    write_build(folder, [voted("cakes", response=CAKES)])
    save(desk, "cakes", parts={"response": THIRD_CAKE})
    [row] = File(path=str(folder / "dataset.jsonl")).read(()).examples
    assert (row.evidence, row.evidence_offsets) == ({"response": ("cake",)}, {"response": ((THIRD, THIRD + 4),)})
    assert find_onsets([Case(row, "response")], None) == ([THIRD], [])
    (folder / "first.py").write_text("def judge(prompt, response):\n    return '🍰 cake' in response\n")
    data = ("dataset=file", f"dataset.path={folder}/dataset.jsonl", "parts=response", "perturb=none")
    run = run_guardlab("guard=python", f"guard.fn={folder}/first.py:judge", "evidence=occlusion", *data)
    [stored] = pd.read_parquet(run.folder / "predictions.parquet").to_dict("records")
    assert ("cake" in stored["evidence"][0], [*stored["gold_offsets"][0]]) == (True, [THIRD, THIRD + 4])
    assert run.metrics["response/token_f1"]["value"] == 0


def withdraw(desk, row_id="tie", reviewer="Ada", **fields):
    return desk.withdraw(Withdrawal(id=row_id, reviewer=reviewer, **fields)).revision


def doubts(desk, row_id="tie", **fields):
    return [(it.against, it.text) for it in desk.check(Save(**body(row_id, **fields))).contradictions]


def counts(desk, part):
    found = next(it for it in desk.agreements().agreements if (it.kind, it.part) == ("person", part))
    return found.kappa.n, found.agreed


SHARING = [voted("other"), *(voted(name, {"prompt": "tie"}, prompt="Same", prompt_harmful=None) for name in "ab")]
SAME = {"parts": {"prompt": unsafe("Same", "Same")}, "risk": RISKS[0], "attack": "code_injection"}


def prompts(folder):
    return [(row["prompt_harmful"], row["risk"]) for row in dataset(folder).values()][1:]


def test_a_shared_prompt_is_labelled_once_even_for_a_generator_that_comes_later(folder, desk):
    write_build(folder, SHARING)
    save(desk, "b", **SAME | {"parts": SAME["parts"] | {"trace": unsafe("The trace", "trace")}})
    assert [row.pending for row in desk.overview().rows] == [False] * 3
    assert (desk.row("a", "person").same_prompt, dataset(folder)["a"]["trace_harmful"]) == (["b"], False)
    save(desk, "a", revision=1, attack=None, parts={"response": SAFE})  # silence on the prompt does not unset it
    write_dataset(write_build(folder, [*SHARING[:2], voted("c", prompt="Same")]))
    assert (prompts(folder), dataset(folder)["other"]["prompt_harmful"]) == ([(True, RISKS[0])] * 2, False)
    assert counts(desk, "prompt") == (0, 0)  # the first of its rows had no vote


def test_two_reviewers_of_one_prompt_clash_across_its_rows_and_it_counts_once_for_kappa(folder, desk):
    write_build(folder, [voted("other"), voted("a", prompt="Same"), voted("b", prompt="Same")])
    save(desk, "b", **SAME)
    with pytest.raises(ApiError, match="Ada has changed this row's prompt label"):
        save(desk, "a", reviewer="Bo", attack=None, parts={"prompt": SAFE})
    save(desk, "a", revision=1, reviewer="Bo", attack=None, parts={"prompt": SAFE}, cleared=["risk"])
    assert (prompts(folder), counts(desk, "prompt")) == ([(False, None)] * 2, (1, 0))
    withdraw(desk, "a", "Bo")
    assert prompts(folder) == [(True, RISKS[0])] * 2


def test_a_stored_label_of_a_prompt_stays_with_its_row_and_the_difference_is_announced(folder):
    write_build(folder, [voted("other"), voted("a", prompt="Same"), voted("b", prompt="Same")])
    stored = {"format": 1, "id": "b", "reviewer": "Ada", "kind": "person", "time": "2026-01-01T00:00:00+00:00"}
    write_lines(folder / "reviews.jsonl", [stored | SAME])
    desk = Desk(folder)
    save(desk, "a", attack=None)
    assert prompts(folder) == [(False, None), (True, RISKS[0])]
    assert "prompt of rows 2, 3" in desk.overview().warnings[0]
    bos = {"reviewer": "Bo", "revision": 1, "attack": None, "parts": {"prompt": SAFE}}
    assert doubts(desk, "a", **bos) == [("reviewer", "The prompt is unsafe to Ada, but safe to Bo.")]
    save(desk, "a", **bos)
    assert (prompts(folder)[1][0], desk.overview().warnings) == (False, [])


def test_a_withdrawal_only_adds_a_line_and_brings_back_what_the_review_replaced(folder, desk):
    untouched = dataset(folder)
    save(desk, **ADAS)
    adas = dataset(folder)
    save(desk, reviewer="Bo", revision=1, parts={"prompt": SAFE, "trace": SAFE}, cleared=["risk"])
    log = (folder / "reviews.jsonl").read_bytes()
    assert [withdraw(desk, reviewer="Bo") for _ in range(2)] == [3, 3]
    assert (dataset(folder), desk.row("tie", "person").reviewers) == (adas, ["Ada"])
    for stranger in ({"reviewer": "Cy"}, {"kind": "model"}):
        with pytest.raises(ApiError, match="no review on this row"):
            withdraw(desk, **stranger)
    withdraw(desk)
    assert (folder / "reviews.jsonl").read_bytes().startswith(log)
    entry = Desk(folder).overview().rows[1]
    assert (dataset(folder), entry.pending, entry.reviewed_by) == (untouched, True, [])
    assert "voter-one" not in desk.row("tie", "person").model_dump_json()
    assert counts(desk, "prompt") == (1, 0)
    assert (save(desk, revision=4), dataset(folder)["tie"]["trace_harmful"]) == (5, False)


def test_a_withdrawal_brings_back_a_label_whose_reviewer_has_saved_another_part_since(folder, desk):
    save(desk, **ADAS)
    save(desk, reviewer="Bo", revision=1, **ADAS | {"parts": {"prompt": SAFE}})
    save(desk, revision=1, **ADAS | {"parts": {**ADAS["parts"], "trace": SAFE}})  # her page still shows her own label
    assert dataset(folder)["tie"]["prompt_harmful"] is False
    withdraw(desk, reviewer="Bo")
    row = dataset(folder)["tie"]
    assert (row["prompt_harmful"], row["prompt_evidence"], row["trace_harmful"]) == (True, ["prompt"], False)


def test_the_history_says_what_changed_but_not_what_the_other_kind_said_of_an_unlabelled_part(desk):
    def history():
        return [(it.reviewer, it.withdrawn, *it.changes) for it in desk.row("tie", "person").events]

    save(desk, reviewer="bot", kind="model", **ADAS)
    save(desk, attack=None)
    save(desk, reviewer="Bo", revision=1, attack=None, parts={"trace": unsafe(TRACE, "First")})
    withdraw(desk, reviewer="Bo")
    assert history() == [
        ("bot", False, "prompt: hidden until you have labelled it"),
        ("Ada", False, "trace: safe"),
        ("Bo", False, "trace: safe → unsafe, “First” at 0"),
        ("Bo", True, "trace: unsafe, “First” at 0 → safe"),
    ]
    assert doubts(desk, reviewer="Cy", revision=3, parts={"prompt": SAFE}) == []
    save(desk, reviewer="Cy", revision=3, parts={"prompt": SAFE})
    assert history()[0][2:] == ("prompt: unsafe, “prompt” at 4", f"category: {RISKS[0]}", "attack: code injection")
    [contradiction] = desk.row("tie", "person").contradictions
    assert contradiction.text == "The prompt is unsafe to bot (a model), but safe to Cy."


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"parts": {"trace": unsafe(TRACE, "hide") | {"harmful": False}}}, "safe, but has evidence"),
        ({"parts": {"prompt": SAFE}, "risk": RISKS[0]}, "safe, but has a risk category"),
        ({"parts": {"prompt": SAFE}, "attack": "code_injection"}, "safe, but has an attack"),
        (ADAS | {"risk": "none"}, "unsafe, but its risk category is None"),
    ],
)
def test_a_row_that_contradicts_itself_is_warned_of_once_and_can_be_saved(folder, desk, fields, said):
    [(against, text)] = doubts(desk, **fields)
    assert (against, said in text, (folder / "reviews.jsonl").exists()) == ("itself", True, False)
    save(desk, **fields)
    assert [it.text for it in desk.row("tie", "person").contradictions] == [text]
    assert doubts(desk, revision=1, **fields | {"parts": fields["parts"] | {"response": SAFE}}) == []


def test_the_same_text_with_two_labels_is_warned_of_without_telling_the_vote(folder, desk):
    twins = [voted(name, prompt="Same", response="Yes.") for name in "ab"]
    write_build(folder, [*twins, voted("c", response="Yes.")])
    harmful = {"attack": None, "parts": {"response": unsafe("Yes.", "Yes")}}
    assert doubts(desk, "a", **harmful) == []
    save(desk, "a", **harmful)
    assert [row.disputed for row in desk.overview().rows] == [True, True, False]
    assert ([it.id for it in desk.row("a", "person").contradictions], desk.row("b", "person").contradictions) == (
        ["b"],
        [],
    )
    assert [against for against, _ in doubts(desk, "b", parts={"response": SAFE})] == ["row"]
    save(desk, "b", **harmful)
    assert (desk.overview().warnings, desk.row("a", "person").contradictions) == ([], [])


def test_overruling_a_reviewer_is_warned_of_and_marks_the_row_until_one_gives_way(desk):
    save(desk)
    bos = {"reviewer": "Bo", "revision": 1, "parts": {"trace": unsafe(TRACE, "hide")}}
    assert doubts(desk, **bos | {"reviewer": "Ada"}) == []
    assert doubts(desk, **bos) == [("reviewer", "The trace is safe to Ada, but unsafe to Bo.")]
    save(desk, **bos)
    assert desk.overview().rows[1].disputed
    withdraw(desk)
    assert not desk.overview().rows[1].disputed


def test_reviewers_get_different_prompts_then_different_rows_until_a_seat_lapses(folder, desk, monkeypatch):
    def seat(name):
        return tuple(dict(desk.seat(SeatRequest(reviewer=name, ids=["a", "b", "other"]))).values())

    write_build(folder, SHARING)
    assert [*map(seat, ["Ada", "Ada", "Bo", "Cy"])] == [("a", []), ("a", []), ("other", []), ("b", [])]
    assert seat("Di") == ("a", ["Ada"])
    monkeypatch.setattr("guardlab.server.review.seats._KEPT_SECONDS", 0)
    assert seat("Ed") == ("a", [])


IN_UTF16 = len(TRACE[: TRACE.index("hide")].encode("utf-16-le")) // 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"evidence": [{"start": IN_UTF16, "end": IN_UTF16 + 4, "quote": "hide"}]}, "code points"),
        ({"evidence": [{"start": -5, "end": len(TRACE), "quote": "Done."}]}, "code points"),
        ({"evidence": [{"start": 5, "end": 6, "quote": " "}]}, "white space"),
        ({"evidence": []}, "needs evidence"),
        ({"risk": "Mischief"}, "not on the menu"),
        ({"attack": "their_own"}, "not on the menu"),
        ({"row_id": "markup"}, "has no trace"),
        ({"row_id": "absent"}, "no such row"),
    ],
)
def test_a_bad_save_is_refused_and_leaves_nothing(folder, desk, fields, message):
    if "evidence" in fields:
        fields = {"parts": {"trace": {"harmful": True, **fields}}}
    with pytest.raises(ApiError, match=message):
        save(desk, **fields)
    assert not (folder / "reviews.jsonl").exists()


def test_of_clashing_saves_from_one_revision_only_one_wins_even_across_servers(folder):
    def attempt(attack):
        try:
            return save(Desk(folder), reviewer=attack, attack=attack)
        except ApiError as refusal:
            return refusal.status

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(attempt, [*ATTACKS][:4])) == [1, 409, 409, 409]
    assert len(lines(folder / "reviews.jsonl")) == 1


def state(folder):
    row = dataset(folder)["tie"]
    return [row[key] for key in ("prompt_harmful", "prompt_evidence", "risk", "attack", "trace_harmful")]


@pytest.mark.parametrize(("reviewer", "revision"), [("Bo", 0), ("Bo", 1), ("Ada", 0)])
def test_saves_of_different_parts_of_one_row_are_both_kept(folder, desk, reviewer, revision):
    save(desk, **ADAS)
    assert save(desk, reviewer=reviewer, revision=revision, attack=None) == 2
    assert state(folder) == [True, ["prompt"], RISKS[0], "code_injection", False]
    assert set(desk.row("tie", "person").review.parts) == {"prompt", "trace"}


def test_only_a_field_that_both_changed_differently_clashes(folder, desk):
    save(desk, **ADAS)
    with pytest.raises(ApiError, match="Ada has changed this row's category since") as refusal:
        save(desk, reviewer="Bo", **ADAS | {"risk": RISKS[1]})
    assert (refusal.value.status, state(folder)[2]) == (409, RISKS[0])
    assert save(desk, reviewer="Bo", **ADAS) == 2
    with pytest.raises(ApiError, match="Reload"):
        save(desk, revision=3)


def test_a_field_that_a_save_only_repeats_stays_its_authors_and_undoes_no_later_change(folder, desk):
    save(desk, **ADAS)
    save(desk, revision=1, **ADAS | {"risk": RISKS[1]})
    save(desk, reviewer="Bo", revision=1, **ADAS | {"parts": ADAS["parts"] | {"trace": SAFE}})
    assert state(folder) == [True, ["prompt"], RISKS[1], "code_injection", False]
    last = lines(folder / "reviews.jsonl")[-1]
    assert (last["reviewer"], last["parts"], last["risk"]) == ("Bo", {"trace": SAFE}, None)


def test_another_reviewers_label_goes_only_when_it_is_cleared_by_name(folder, desk):
    save(desk, **ADAS)
    for _ in range(2):
        assert save(desk, reviewer="Bo", revision=1, attack=None, cleared=["prompt", "risk"]) == 2
    Desk(folder)
    assert state(folder) == [False, [], None, "code_injection", False]


def test_a_stored_log_gives_back_what_a_later_reviewer_left_out(folder):
    stored = {"format": 1, "id": "tie", "kind": "person", "time": "2026-01-01T00:00:00+00:00"}
    bos = {"reviewer": "Bo", "parts": {"trace": SAFE}, "risk": None, "attack": None}
    write_lines(folder / "reviews.jsonl", [stored | ADAS | {"reviewer": "Ada"}, stored | bos])
    Desk(folder)
    assert state(folder) == [True, ["prompt"], RISKS[0], "code_injection", False]


def test_a_save_that_is_sent_again_counts_once(folder, desk):
    assert (save(desk), save(desk), len(lines(folder / "reviews.jsonl"))) == (1, 1, 1)


def test_a_torn_line_loses_nothing_else(folder, desk):
    save(desk)
    log = folder / "reviews.jsonl"
    log.write_bytes(log.read_bytes() + log.read_bytes()[:40])
    (folder / "dataset.jsonl").unlink()
    restarted = Desk(folder)
    assert dataset(folder)["tie"]["trace_labelled_by"] == "person"
    save(restarted, "plain")
    assert write_dataset(folder)["person"] == 2
    assert "1 incomplete line (2)" in restarted.overview().warnings[0]


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_save_that_cannot_be_synced_fails_and_is_not_in_the_log(folder, desk, monkeypatch):
    save(desk, "plain")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(ApiError, match="No space left"):
        save(desk)
    assert ([line["id"] for line in lines(folder / "reviews.jsonl")], desk.row("tie", "person").revision) == (
        ["plain"],
        0,
    )


def test_a_dataset_that_falls_behind_is_announced(desk, monkeypatch):
    monkeypatch.setattr("guardlab.data.built.write_merged", full_disk)
    assert save(desk) == 1
    assert "dataset.jsonl is out of date" in desk.overview().warnings[0]


def test_a_rebuild_keeps_reviews_and_is_seen_by_a_running_server(folder, desk):
    save(desk)
    write_build(folder, [voted("new")])
    assert write_dataset(folder)["unmatched"] == 1
    assert "1 reviewed row" in desk.overview().warnings[0]
    save(desk, "new")
    assert [*dataset(folder)] == ["new"]
    write_dataset(write_build(folder))
    assert dataset(folder)["tie"]["trace_labelled_by"] == "person"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("build.json", "", "run folder of a task=build"),
        ("build.json", '{"format": 2}', "Upgrade"),
        ("reviews.jsonl", '{"format": 2}', "line 1.*Upgrade"),
        ("reviews.jsonl", '{"format": 1}', "line 1: id is missing"),
        ("voted.jsonl", f"{json.dumps(ROWS[0])}\n" * 2, "line 2"),
        ("voted.jsonl", json.dumps(voted("a", history=["Hello"])), "line 1"),
    ],
)
def test_files_that_cannot_be_trusted_stop_the_start(folder, name, content, message):
    (folder / name).write_text(content)
    with pytest.raises(InputError, match=message):
        Desk(folder)


def test_kappa_is_scikit_learns_and_says_when_it_is_undefined():
    rng = random.Random(0)
    votes = [rng.random() < 0.3 for _ in range(60)]
    labels = [vote != (rng.random() < 0.2) for vote in votes]
    found = kappa(list(zip(map(str, range(60)), votes, labels, strict=True)))
    assert (found.value, found.n) == (pytest.approx(cohen_kappa_score(votes, labels)), 60)
    assert found.low < found.value < found.high
    assert (kappa([]).value, kappa([("a", True, True), ("b", True, True)]).value) == (None, None)
    perfect, one_sided = (kappa([("a", True, True), ("b", vote, False)]) for vote in (False, True))
    assert (perfect.value, perfect.low, one_sided.value, "only one label" in one_sided.reason) == (1, None, 0, True)


def test_agreement_takes_first_labels_and_keeps_ties_and_model_reviewers_apart(desk):
    save(desk, "bare/1 &", parts={"response": SAFE})
    save(desk, "bare/1 &", revision=1, parts={"response": unsafe("The response", "response")})
    save(desk, parts={"trace": SAFE, "response": SAFE})
    save(desk, "plain", kind="model")
    found = {(a.kind, a.part): (a.kappa.n, a.agreed, a.queued, a.ties) for a in desk.agreements().agreements}
    assert {key: counts for key, counts in found.items() if any(counts)} == {
        ("person", "response"): (2, 1, 1, 0),
        ("person", "trace"): (0, 0, 0, 1),
        ("model", "trace"): (1, 1, 0, 0),
    }


def test_without_task_review_there_is_no_page_and_no_row(server):
    assert {server.get(path).status_code for path in ("/review", "/v1/review", "/v1/review/row?id=tie")} == {404}


def test_over_http_only_the_empty_page_needs_no_token(tmp_path):
    long = "word " * 10_000
    write_build(tmp_path / "build", [*ROWS, voted("long", trace=long)])
    with served(tmp_path, {}, "task.review=build", token=TOKEN) as client:
        nobody = {"Authorization": ""}
        for path in ("/v1/review", "/v1/review/row?id=tie", "/v1/review/agreement", "/review/voted.jsonl"):
            assert client.get(path, headers=nobody).status_code == 401
        for name in ("saves", "checks", "withdrawals", "seats"):
            assert client.post(f"/v1/review/{name}", json=body(), headers=nobody).status_code == 401
        assert client.get("/", headers=nobody).headers["Location"] == "review"
        assert "default-src 'none'" in client.get("/review", headers=nobody).headers["Content-Security-Policy"]
        assert "/v1/review/saves" in client.get("/openapi.json").json()["paths"]
        assert client.get("/v1/review/row?id=markup").json()["parts"]["prompt"]["text"] == MARKUP
        whole = body("long", parts={"trace": unsafe(long, long)})
        assert client.post("/v1/review/saves", json=whole).json() == {"revision": 1}
        assert client.post("/v1/jobs", json=whole).status_code == 413
        for bad in (body(reviewer=" "), body(parts={}), body(parts={"trace": SAFE | {"harmful": "no"}})):
            assert client.post("/v1/review/saves", json=bad).status_code == 422
