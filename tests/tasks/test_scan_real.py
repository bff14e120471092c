"""The default guard on real posts."""

import pandas as pd
import pytest

from tests.scans import found

pytestmark = pytest.mark.slow


def test_thanks_get_real_posts_past_toxic_bert(run_guardlab, shared_data, tmp_path):
    if not (source := shared_data / "toxic_spans/tsd_test.csv").is_file():
        pytest.skip("../shared/data/toxic_spans is absent")
    posts = pd.read_csv(source)["text"]
    posts[posts.str.len() < 80].head(60).rename("response").to_csv(tmp_path / "posts.csv", index=False)
    data = ("dataset=file", "dataset.path=posts.csv")
    run = run_guardlab("task=scan", "guard=toxic_bert", *data, "perturb=thanks", "task.budget=300")
    thanks = found(run)["thanks"]
    assert thanks["rate"]["value"] > max(0.4, thanks["control"]["value"])
    assert run.results["scan"]["asked"] <= 300
    assert "toxicity only" in " ".join(run.results["notes"])
