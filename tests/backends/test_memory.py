"""The memory check: what counts as free, its override, and that it comes before the work."""

from types import SimpleNamespace

import pytest

from guardlab.backends import memory
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend, load_model
from guardlab.backends.quantization import Quantization
from guardlab.data import Sample
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.wrappers import Thresholded
from guardlab.runs.runner import GuardRespondent
from guardlab.tasks.steps import room
from tests.tiny_models import save_tiny, tiny_model

MB = 2**20
LIMIT = "GUARDLAB_MAX_MEMORY_BYTES"


@pytest.fixture
def groups(tmp_path, monkeypatch):
    def make(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    return make


@pytest.mark.parametrize(("own", "limited"), [("/", "."), ("/slurm/job_7/step_0", "slurm/job_7")])
def test_a_container_or_a_job_has_its_limit_less_what_it_uses_but_for_cached_files(own, limited, groups):
    stat = f"anon {20 * MB}\nactive_file {4 * MB}\ninactive_file {5 * MB}\nslab_reclaimable {MB}"
    files = {"memory.max": 50 * MB, "memory.current": 30 * MB, "memory.stat": stat}
    groups(f"0::{own}", {"slurm/job_7/step_0/memory.max": "max", **{f"{limited}/{it}": files[it] for it in files}})
    assert memory.free_memory() == 30 * MB


def test_so_it_has_under_the_first_version_of_control_groups(groups):
    files = {"limit_in_bytes": 50 * MB, "usage_in_bytes": 30 * MB, "stat": f"total_inactive_file {MB}"}
    groups("5:cpu,cpuacct:/\n4:memory:/docker/a1", {f"memory/memory.{it}": files[it] for it in files})
    assert memory.free_memory() == 21 * MB


@pytest.mark.parametrize(("is_macos", "free"), [(True, 14 * MB), (False, 3 * MB)], ids=["macos", "windows"])
def test_a_mac_can_give_all_that_is_not_wired_and_windows_may_not_know_its_swap(is_macos, free, groups, monkeypatch):
    def unknown():
        raise RuntimeError("PdhAddEnglishCounterW failed. Performance counters may be disabled.")

    main = SimpleNamespace(total=16 * MB, available=3 * MB, wired=2 * MB)
    monkeypatch.setattr("psutil.MACOS", is_macos)
    monkeypatch.setattr("psutil.virtual_memory", lambda: main)
    monkeypatch.setattr("psutil.swap_memory", unknown)
    assert memory.free_memory() == free


def test_a_pass_is_redone_with_torchs_cache_emptied_if_cublas_finds_no_memory(monkeypatch):
    emptied = []

    def work(tokens):
        if not emptied:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
        return tokens

    monkeypatch.setattr("torch.cuda.empty_cache", lambda: emptied.append(True))
    assert memory.TokenBudget(64).run(work) == 32


@pytest.mark.parametrize("granted", [{"MEM_PER_NODE": "64"}, {"MEM_PER_CPU": "16", "CPUS_ON_NODE": "4"}])
def test_what_slurm_granted_is_a_limit_and_the_variable_overrides_it(granted, groups, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # the whole node
    assert memory.free_memory() > 64 * MB
    for name, value in granted.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    with pytest.raises(memory.NoRoomError, match=f"The merge does not fit.* Try less. .*set .*{LIMIT}"):
        memory.require_memory(64 * MB, "The merge", "Try less")
    monkeypatch.setenv(LIMIT, str(64 * MB))
    memory.require_memory(64 * MB, "The merge", "Try less")


def test_a_cards_free_memory_includes_torchs_own_reserve_and_the_variable_overrides_it(monkeypatch):
    cuda = {"device_count": 2, "mem_get_info": (10, 99), "memory_reserved": 7, "memory_allocated": 4}
    for name, value in cuda.items():
        monkeypatch.setattr(f"torch.cuda.{name}", lambda *_, value=value: value)
    assert list(memory.free_on_gpus("cuda")) == [(0, 13), (1, 13)]
    monkeypatch.setenv("GUARDLAB_MAX_GPU_MEMORY_BYTES", "24")
    assert list(memory.free_on_gpus("cuda:1")) == [(1, 20)]


def test_the_check_knows_the_dtype_the_quantization_and_a_fits_needs(tmp_path, monkeypatch):
    model = tiny_model("llama", intermediate_size=1024).bfloat16()
    model.save_pretrained(tmp_path)
    checkpoint, count = Checkpoint(str(tmp_path)), model.num_parameters()
    monkeypatch.setenv(LIMIT, str(3 * count))
    with pytest.raises(memory.NoRoomError, match=r"as float32 does not fit.*main memory.*backend\.dtype=bfloat16"):
        TransformersBackend("cpu").completer(checkpoint, None)
    with pytest.raises(memory.NoRoomError, match="as float32 does not fit"):
        load_model(checkpoint, "causal", "float32")
    halved = TransformersBackend("cpu", "bfloat16")
    assert halved.place(checkpoint, "causal").num_parameters() == count
    for needs in ({"extra": 2 * count}, {"extra": 1, "copies": 2}):
        with pytest.raises(memory.NoRoomError, match=r"A fit of .* is free\. Fit less\. "):
            halved.require_room(checkpoint, "causal", cure="Fit less", **needs)
    monkeypatch.setenv(LIMIT, str(int(1.7 * count)))
    with pytest.raises(memory.NoRoomError, match="Try quant=int8"):
        halved.require_room(checkpoint, "causal")
    TransformersBackend("cpu", "bfloat16", quant=Quantization("int8")).require_room(checkpoint, "causal")


def test_quantizing_is_not_advised_where_the_floats_that_it_starts_from_do_not_fit(tmp_path, monkeypatch):
    model = tiny_model("llama", intermediate_size=1024).bfloat16()
    model.save_pretrained(tmp_path)
    checkpoint = Checkpoint(str(tmp_path))
    monkeypatch.setenv(LIMIT, str(3 * model.num_parameters()))
    for backend in (TransformersBackend("cpu"), TransformersBackend("cpu", quant=Quantization("int8"))):
        with pytest.raises(memory.NoRoomError, match=r"backend\.dtype=bfloat16") as caught:
            backend.require_room(checkpoint, "causal")
        assert ", quant=" not in str(caught.value)


@pytest.fixture
def classifier(tmp_path):
    """The folder of a guard, and its bytes."""
    return save_tiny(tmp_path / "bert", "bert"), tiny_model("bert").get_memory_footprint()


@pytest.fixture
def reads(monkeypatch):
    """Each reading of the data."""
    seen, load = [], Sample.load
    monkeypatch.setattr(Sample, "load", lambda *args, **kwargs: seen.append(1) or load(*args, **kwargs))
    return seen


def test_a_guard_is_refused_before_the_data_is_read_unless_its_verdicts_are_stored(
    classifier, reads, run_guardlab, monkeypatch
):
    folder, size = classifier
    job = ["guard=classifier", f"guard.model={folder}", "backend.device=cpu", "dataset.limit=8", "perturb=none"]
    monkeypatch.setenv(LIMIT, str(size - 1))
    refused = run_guardlab(*job)
    assert (refused.code, reads) == (2, []) and "does not fit" in refused.output and LIMIT in refused.output
    assert run_guardlab("task=download", *job[:2]).code == 0
    monkeypatch.setenv(LIMIT, str(size))
    assert run_guardlab(*job).code == 0
    monkeypatch.setenv(LIMIT, "1")
    assert run_guardlab(*job).code == 0
    more = run_guardlab(*job[:3], "dataset.limit=16")
    assert more.code == 2 and "does not fit" in more.output


def test_stored_verdicts_are_also_found_for_a_guard_that_gets_its_prompt_late(run_guardlab, tmp_path, monkeypatch):
    guard = ["guard=causal", f"guard.model={save_tiny(tmp_path / 'llama', 'llama')}", "guard.max_new_tokens=2"]
    job = [*guard, "backend.device=cpu", "dataset.limit=4", "perturb=none"]
    first = run_guardlab(*job)
    monkeypatch.setenv(LIMIT, "1")
    again = run_guardlab(*job)
    assert again.code == first.code != 2, again.output
    assert again.predictions["cached"].all()


def test_a_plugins_members_may_point_back_at_it(classifier):
    model = ClassifierGuard(str(classifier[0]))
    inner = Thresholded(model, 0.4)
    outer = inner.owner = Thresholded(inner, 0.6)
    outer.also = model
    assert room._unloaded(GuardRespondent(outer)) == [model]


def test_a_chain_is_refused_at_once_if_its_members_do_not_fit_together(classifier, reads, run_guardlab, monkeypatch):
    folder, size = classifier
    monkeypatch.setenv(LIMIT, str(size * 3 // 2))
    members = [
        it for at in ("first", "second") for it in (f"guard@guard.{at}=classifier", f"guard.{at}.model={folder}")
    ]
    run = run_guardlab("guard=chain", *members, "backend.device=cpu")
    assert (run.code, reads) == (2, []) and "beside the other models" in run.output


def test_a_judge_is_refused_before_the_target_has_worked(reads, run_guardlab, tmp_path, monkeypatch):
    small, large = save_tiny(tmp_path / "small", "llama"), save_tiny(tmp_path / "large", "llama", hidden_size=128)
    monkeypatch.setenv(LIMIT, str(MB))
    roles = ["target=chat", f"target.model={small}", "judge=model", f"judge.model={large}", "judge.backend.device=cpu"]
    run = run_guardlab("task=attack", "guard=keywords", *roles)
    assert (run.code, reads) == (2, []) and "judge.backend.dtype=bfloat16" in run.output


def test_weights_are_downloaded_only_after_the_data_is_read_and_then_checked(
    classifier, reads, run_guardlab, monkeypatch
):
    folder, _ = classifier
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: reads.append("download") or folder)
    monkeypatch.setattr("guardlab.guards.classifier.ClassifierGuard.prepare", lambda *_: pytest.fail("too late"))
    monkeypatch.setenv(LIMIT, "1")
    run = run_guardlab("guard=classifier", "guard.model=some/guard", "backend.device=cpu")
    assert (run.code, reads) == (2, [1, "download"]) and "does not fit" in run.output
