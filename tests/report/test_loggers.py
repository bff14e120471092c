import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import wandb
from hydra.utils import instantiate
from omegaconf import OmegaConf

from guardlab.core.console import verbosely
from guardlab.core.errors import InputError
from guardlab.core.records import Measure
from guardlab.report.figures import Metrics
from guardlab.report.logger import NoLog
from guardlab.report.outbound import flat_config, flat_figures
from guardlab.report.wandb_logger import OUTAGE_FILE, RUN_FILE, Place, WandbLogger
from guardlab.runs.stored import read_results
from tests.report.samples import evaluation, rate, repair
from tests.report.wandb_files import read_run, read_runs

CONF = Path(__file__).parents[2] / "conf" / "logger"
MADE_UP_KEY = "0" * 40


@pytest.fixture(scope="module", autouse=True)
def offline(tmp_path_factory):
    home = tmp_path_factory.mktemp("wandb-home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home))
        patch.setenv("NETRC", str(home / "netrc"))
        for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_BASE_URL"):
            patch.delenv(name, raising=False)
        yield
        wandb.teardown()


@pytest.fixture
def init(monkeypatch):
    """Stands in for wandb.init wherever a run could go online."""
    monkeypatch.setattr(wandb, "init", Mock())
    return wandb.init


def test_a_job_is_read_back(tmp_path, capfd):
    logger = instantiate(OmegaConf.load(CONF / "wandb.yaml"), entity="lab", group="sweep", tags=["a", 7])
    with verbosely(True), logger.open({"seed": 1, "guard": {"model": "m", "api_key": "hush"}}, tmp_path) as log:
        for step in range(600):  # enough to cross blocks of the file
            log.curves({"train/loss": 1 / (step + 1)}, step)
        log.curves({"second/loss": 2.0}, 0)
        log.results(repair().to_dict())
    run = read_run(tmp_path)
    assert (run.project, run.entity, run.group, run.tags) == ("guardlab", "lab", "sweep", ["a", "7"])
    assert run.config == {"seed": 1, "guard.model": "m"}
    assert len(run.history) == 602  # the last holds the tables
    assert (run.history[3], run.history[600]) == ({"train/loss": 0.25, "step": 3}, {"second/loss": 2.0, "step": 0})
    key = "response/dfr@3/head"
    assert [run.summary[key + end] for end in ("", ":low", ":high", ":k", ":n")] == [0.03, 0, 0.08, 6, 200]
    assert (run.summary[f"baseline/{key}"], run.summary[f"change/{key}:high"]) == (0.4, -0.3)
    assert run.summary["intervention/shortcut pairs"] == 300
    assert run.exit_code == 0
    said = f"Settings and figures are logged to W&B offline, in {tmp_path / 'wandb'} (logger=none turns this off).\n"
    assert capfd.readouterr() == (said, "")


def test_a_saved_guard_gets_its_name_with_its_results_and_an_offline_run_is_silent(tmp_path, capfd):
    with WandbLogger().open_named({"guard": {"run": "old"}}, tmp_path, {"task": "evaluate", "guard": "saved"}) as log:
        log.results({"provenance": {"guard": {"name": "saved", "model": "acme/moderator"}}})
    assert read_run(tmp_path).name == f"moderator ({tmp_path.name})"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("own", [None, "false"])
def test_a_job_does_not_start_weave_and_leaves_it_to_the_callers_own_runs(tmp_path, monkeypatch, capfd, own):
    monkeypatch.delenv("WANDB_DISABLE_WEAVE", raising=False)
    if own:
        monkeypatch.setenv("WANDB_DISABLE_WEAVE", own)
    weave = Mock(**{"get_client.return_value": None})
    monkeypatch.setitem(sys.modules, "weave", weave)
    with WandbLogger().open({}, tmp_path):
        assert os.environ["WANDB_DISABLE_WEAVE"] == "true"  # which Weave reads if a guard imports it only now
    assert os.environ.get("WANDB_DISABLE_WEAVE") == own
    assert (weave.init.call_count, capfd.readouterr()) == (0, ("", ""))
    wandb.init(project="mine", dir=tmp_path, reinit="create_new").finish()
    assert weave.init.call_count == 1


def test_no_text_reaches_wandb(tmp_path):
    text = "a private row"
    results = evaluation(
        {"response/f1": Measure(None, reason=text)},
        notes=[text],
        problems=[text],
        findings=[text],
        tables=[{"title": text, "columns": [text], "rows": [[text]]}],
        slices={
            "topic": {text: {"response/recall": rate(1, 2)}, "news": {"response/recall": rate(1, 9)}},
            "behavior": {value: {"asr": rate(1, 50)} for value in (text, "another")},
            "comment": {value * 20: {"response/recall": rate(1, 50)} for value in (text, "another")},
        },
        intervention={"name": "x", "notes": [text], "facts": {"example": text}},
    )
    with WandbLogger().open({}, tmp_path) as log:
        print(text)
        log.results(results.to_dict())
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
    assert [(row["tag"], row["slice"]) for row in read_run(tmp_path).table("tables/slices")] == [("topic", "news")]
    assert not read_run(tmp_path).kinds & {"output", "output_raw", "environment", "stats"}


def test_each_job_has_its_own_finished_run_and_its_own_errors(tmp_path):
    logger = WandbLogger()
    with pytest.raises(KeyError, match="mine"), logger.open({"seed": 0}, tmp_path / "0"):
        raise KeyError("mine")
    with logger.open({"seed": 1}, tmp_path / "1") as log:
        log.results(evaluation(status="broken").to_dict())
    with logger.open({"seed": 2}, tmp_path / "2"):
        pass
    runs = read_runs(tmp_path)
    assert [(run.config["seed"], run.exit_code) for run in runs] == [(0, 1), (1, 1), (2, 0)]
    assert len({run.id for run in runs}) == 3


@pytest.mark.parametrize(
    ("mode", "variable", "logged_in", "modes"),
    [
        ("auto", None, False, ["offline"]),
        ("online", "online", False, ["offline"]),
        ("auto", None, True, ["online"]),
        ("online", "offline", True, ["offline"]),
        ("offline", "online", True, ["offline"]),
        ("online", "disabled", True, []),
        ("disabled", None, True, []),
    ],
)
def test_online_only_when_logged_in_and_allowed(init, monkeypatch, tmp_path, mode, variable, logged_in, modes):
    monkeypatch.delenv("WANDB_MODE")
    if variable:
        monkeypatch.setenv("WANDB_MODE", variable)
    if logged_in:
        monkeypatch.setenv("WANDB_API_KEY", MADE_UP_KEY)
    with WandbLogger(mode=mode).open({}, tmp_path):
        assert [call.kwargs["mode"] for call in init.call_args_list] == modes


def test_a_saved_login_is_used_and_a_failed_start_goes_offline(init, monkeypatch, tmp_path, caplog):
    (tmp_path / "netrc").write_text(f"machine wandb.test login user password {MADE_UP_KEY}\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_BASE_URL", "https://wandb.test")
    monkeypatch.delenv("WANDB_MODE")
    init.side_effect = [TimeoutError("no route"), Mock()]
    with WandbLogger(timeout_s=0.1).open({}, tmp_path):
        assert [call.kwargs["mode"] for call in init.call_args_list] == ["online", "offline"]
    hurried = [call.kwargs["settings"].init_timeout < 60 for call in init.call_args_list]
    assert hurried == [True, False]  # the wait for a server must not cost a busy machine its offline run
    assert "logged offline (no route)" in caplog.text


def test_an_online_run_says_where_it_is(init, monkeypatch, tmp_path, capsys):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_API_KEY", MADE_UP_KEY)
    init.return_value.url = "https://wandb.test/lab/guardlab/runs/1"
    with WandbLogger().open({}, tmp_path):
        assert "online, at https://wandb.test/lab/guardlab/runs/1" in capsys.readouterr().out


def test_a_failure_to_start_is_a_warning(tmp_path, caplog):
    with WandbLogger(project="no/slashes").open({}, tmp_path) as log:
        log.curves({"loss": 1.0}, 0)
        log.results(evaluation().to_dict())
    assert "W&B did not start" in caplog.text


def test_later_failures_are_warned_of_once_each(init, tmp_path, caplog):
    run = init.return_value
    run.log.side_effect = run.summary.update.side_effect = run.finish.side_effect = OSError("disk full")
    with WandbLogger().open({}, tmp_path) as log:
        log.curves({"loss": 1.0}, 0)
        log.curves({"loss": 0.5}, 1)
        log.results(evaluation().to_dict())
    assert caplog.text.count("disk full") == 4  # curves, figures, tables and the end


def test_secrets_are_left_out_of_the_config():
    config = {
        "backend": {"url": "https://me:pw@host/v1?key=s", "apiKey": "s", "headers": {"X": "s"}, "max_new_tokens": 8},
        "guard": {"hf_token": "s", "tokenizer": "t", "keywords": ["a"], "members": [{"password": "s", "name": "n"}]},
    }
    assert flat_config(config) == {
        "backend.url": "https://host/v1",
        "backend.max_new_tokens": 8,
        "guard.tokenizer": "t",
        "guard.keywords": "1 entry (sha256 ba6ab9ae4bb7)",
        "guard.members": [{"name": "n"}],
    }


def test_a_misspelt_mode():
    with pytest.raises(InputError, match="Did you mean 'offline'"):
        WandbLogger(mode="ofline")


def test_no_logger_writes_nothing(tmp_path):
    with instantiate(OmegaConf.load(CONF / "none.yaml")).open({}, tmp_path) as log:
        log.curves({"loss": 1.0}, 0)
        log.results(evaluation().to_dict())
    assert list(tmp_path.iterdir()) == []


def test_a_filter_on_harmful_openings_stays_local_and_the_target_model_does_not():
    config = {"dataset": {"where": {"target": "Sure, here"}}, "target": {"model": "m"}}
    assert flat_config(config) == {"target.model": "m"}


def test_a_folder_keeps_its_run_for_the_same_config_only(tmp_path):
    with WandbLogger().open({"seed": 0, "labels": {True: 1, "a": 2}}, tmp_path) as log:
        log.results(evaluation().to_dict())
    with pytest.raises(KeyError), WandbLogger().open({"labels": {"a": 2, True: 1}, "seed": 0}, tmp_path):
        raise KeyError
    with WandbLogger().open({"seed": 1}, tmp_path):
        pass
    runs = {(run.config["seed"], run.exit_code): run for run in read_runs(tmp_path)}
    assert runs[0, 0].id == runs[0, 1].id != runs[1, 0].id
    assert (runs[0, 1].summary["status"], runs[0, 1].summary["response/recall"]) == ("running", None)


@pytest.mark.parametrize("damage", ["", "[]", "{}"])
def test_a_damaged_id_file_gives_a_new_id(tmp_path, damage):
    first = Place(tmp_path, {}).id
    (tmp_path / RUN_FILE).write_text(damage)
    assert first != Place(tmp_path, {}).id == Place(tmp_path, {}).id


def test_an_outage_is_forgotten(tmp_path):
    (tmp_path / "multirun.yaml").touch()
    Place(tmp_path / "0", {}).note_outage()
    assert Place(tmp_path / "1", {}).in_outage()
    os.utime(tmp_path / OUTAGE_FILE, (0, 0))
    assert not Place(tmp_path / "1", {}).in_outage()


def test_a_sweep_is_one_group_with_tables_and_plots_and_no_row_text(run_guardlab, tmp_path):
    (tmp_path / "length.py").write_text("def score(prompt, response):\n    return len(response or prompt) % 97 / 97\n")
    choices = ("guard=python", "guard.fn=length.py:score", "intervention=none,strip_cues", "parts=response")
    sweep = run_guardlab("-m", *choices, "dataset.limit=40", "logger=wandb", "hydra.sweep.dir=study")
    assert (sweep.code, sweep.output.count("W&B"), sweep.output.count("logged to W&B offline")) == (0, 2, 2)
    plain, repaired = read_runs(sweep.folder)
    assert [(run.group, run.job_type, run.name) for run in (plain, repaired)] == [
        ("study", "evaluate", "score sample #0"),
        ("study", "evaluate", "score sample strip_cues #1"),
    ]
    assert repaired.config["choices.intervention"] == "strip_cues"

    sweep.folder /= "1"
    results = sweep.results
    listed = {row.pop("metric"): row for row in repaired.table("tables/metrics")}
    assert listed["baseline/response/recall"] == results["baseline"]["response/recall"]
    sliced = repaired.table("tables/slices")
    assert sliced
    assert all(row["value"] == results["slices"][row["tag"]][row["slice"]][row["metric"]]["value"] for row in sliced)
    bars = {row["position"]: row["DFR"] for row in repaired.table("plots/dfr_table")}
    for side, section in (("before", "baseline"), ("after", "metrics")):
        figures = Metrics(getattr(read_results(sweep.folder), section))
        assert bars[f"head, cues, {side}"] == figures.get("response/dfr@K/head").value
        roc, pr = (
            [it for it in repaired.table(f"plots/response_{n}_table") if it["system"] == side] for n in ("roc", "pr")
        )
        area = np.trapezoid([it["recall"] for it in roc], [it["FPR"] for it in roc])
        assert area == pytest.approx(figures.get("response/auroc").value)
        gains = np.diff([0, *(it["recall"] for it in pr)])
        assert gains @ [it["precision"] for it in pr] == pytest.approx(figures.get("response/auprc").value)

    sent = b"".join(path.read_bytes() for path in sweep.folder.glob("wandb/**/*") if path.is_file())
    texts = [*sweep.predictions["text"].dropna(), *sweep.predictions["prompt"].dropna()]
    assert not [text for text in texts if text.encode() in sent or json.dumps(text)[1:-1].encode() in sent]


@pytest.mark.parametrize(("layers", "status", "sent"), [(1, "done", 1), (0, "done", 0), (1, "broken", 0)])
def test_only_a_sound_runs_own_mask_is_an_artifact(tmp_path, layers, status, sent):
    (tmp_path / "mask.safetensors").write_bytes(b"mask")
    with WandbLogger().open({}, tmp_path) as log:
        log.results(
            evaluation(intervention={"name": "gates", "layers": [{"layer": 0}] * layers}, status=status).to_dict()
        )
    assert read_run(tmp_path).artifacts.count(("mask", ["mask.safetensors"])) == sent


def test_a_replays_amounts_are_sent():
    results = {"replay": {"figures": {"response/replay_delay_p50": {"value": 12.0, "high": 20.0}}}}
    assert flat_figures(results)["response/replay_delay_p50:high"] == 20


def test_a_program_may_log_only_its_own_figures_and_a_malformed_one_is_a_warning(tmp_path, caplog):
    with WandbLogger().open({}, tmp_path) as log:
        log.results({"metrics": {"response/recall": {"value": 0.5}}})
        assert "did not" not in caplog.text
        log.results({"metrics": ["response/recall"]})
    assert "W&B did not take the results" in caplog.text
    run = read_run(tmp_path)
    assert run.summary["response/recall"] == run.table("tables/metrics")[0]["value"] == 0.5


class OldLogger(NoLog):
    def open(self, config, folder):
        self.folder = folder
        return nullcontext(self)

    def results(self, results):
        (self.folder / "logged").write_text(results["status"])


def test_a_logger_with_only_the_two_methods_works(run_guardlab):
    run = run_guardlab("guard=keywords", "dataset.limit=4", f"logger._target_={__name__}.OldLogger")
    assert (run.folder / "logged").read_text() == "done"


def test_a_conclusion_is_sent_beside_the_figures():
    assert flat_figures({"gate": {"decision": "fail"}})["gate/decision"] == "fail"
    claims = flat_figures({"shortcut_found": False, "shortcut": {"baseline": {"found": True}}})
    assert (claims["shortcut_found"], claims["baseline/shortcut_found"]) == (False, True)
    sent = flat_figures({"choice": {"outcome": "none", "pick": None, "overrides": ["guard.words=[private]"]}})
    assert sent == {"choice/outcome": "none", "status": "done"}
