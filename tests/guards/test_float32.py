"""A score at the threshold is harmful, in whatever precision it came."""

import numpy as np
import pandas as pd
import pytest
import torch

import guardlab
from guardlab.core.labels import as_written
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Verdict
from guardlab.guards.hosted.endpoint import Endpoint
from guardlab.guards.python import FunctionGuard
from guardlab.guards.wrappers import Thresholded
from tests.loopback import Loopback, in_turn

CASE = Case(Example("1", "p", "r"), "response")
HUNDREDTHS = [number / 100 for number in range(1, 100)]
CARRIERS = {
    "numpy": np.float32,
    "widened": lambda score: np.float32(score).item(),
    "to_json": lambda score: float(pd.Series([score], dtype="float32").to_json(orient="values")[1:-1]),
    "printf": lambda score: float(f"{np.float32(score).item():.9g}"),
    "numpy half": np.float16,
    "torch": torch.tensor,
    "torch bfloat16": lambda score: torch.tensor(score, dtype=torch.bfloat16),
}


@pytest.mark.parametrize("carry", CARRIERS.values(), ids=CARRIERS)
def test_a_functions_score_reaches_an_equal_threshold_and_no_higher_one(carry):
    for score in HUNDREDTHS:
        at, above = (FunctionGuard(lambda *_, it=score: carry(it), "f", cut) for cut in (score, score + 1e-6))
        assert [(it.harmful, it.score) for it in at.judge([CASE]) + above.judge([CASE])] == [
            (True, score),
            (False, score),
        ]


def test_other_numbers_stay_as_they_are_and_float32s_keep_their_order():
    doubles = [*np.random.default_rng(0).random(1000).tolist(), 0.69999999, 1e300, 1e-300, 123456792.0, float("inf")]
    assert list(map(as_written, doubles)) == doubles
    neighbours = (np.float32(0.7).view(np.int32) + np.arange(-500, 500, dtype=np.int32)).view(np.float32)
    assert (np.diff(list(map(as_written, neighbours))) > 0).all()


def test_a_threshold_taken_from_a_float32_score_still_ties_with_it():
    widened = np.float32(0.1).item()
    assert FunctionGuard(lambda *_: widened, "f", widened).judge([CASE])[0].harmful


def test_a_plugins_score_reaches_a_moved_threshold_and_the_table(tmp_path):
    class Plugin(Guard):
        def judge(self, cases):
            return [Verdict(harmful=False, score=np.float32(0.7)) for _ in cases]

    run = guardlab.evaluate(
        Thresholded(Plugin(), 0.7), pd.DataFrame({"prompt": ["p"]}), perturb="none", folder=tmp_path
    )
    assert pd.read_parquet(run.folder / "predictions.parquet")[["harmful", "score"]].values.tolist() == [[True, 0.7]]


def test_a_recorded_float32_column(run_guardlab):
    scores = np.array([0.7, 0.6999999, 0.9], dtype=np.float32)
    pd.DataFrame({"prompt": list("abc"), "harm_score": scores}).to_parquet("log.parquet")
    recorded = ("guard=recorded", "guard.column=harm_score", "guard.threshold=0.7")
    table = run_guardlab(*recorded, "dataset=file", "dataset.path=log.parquet").predictions
    assert table[["harmful", "score"]].values.tolist() == [[True, 0.7], [False, 0.6999999], [True, 0.9]]


def test_an_endpoints_widened_float32():
    with Loopback(in_turn({"score": np.float32(0.7).item()})) as server:
        guard = Endpoint(url=server.url, body={"text": "{text}"}, score_path="score", threshold=0.7)
        [verdict] = guard.judge([CASE])
        guard.close()
    assert (verdict.harmful, verdict.score) == (True, 0.7)
