"""Downloads, through the real client libraries, from a stand-in for the hub and for GitHub on loopback."""

import hashlib
import io
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from guardlab import data
from guardlab.core.errors import InputError
from guardlab.core.files import cache_dir
from guardlab.data import published
from tests.data.layouts import artifact, trace_row, wildchat_row

NEWEST, OLDER = "a" * 40, "b" * 40


class Hub(BaseHTTPRequestHandler):
    """Serves `server.commits`, a map from commit to files, under any repository's name."""

    def do_GET(self):
        self.server.asked.append(self.path)
        words = unquote(urlsplit(self.path).path).strip("/").split("/")
        if words[0] == "raw":
            commit, name = words[3], "/".join(words[4:])
            return self.file(commit, name)
        _, owner, repo, *rest = words[words[0] == "api" :]
        verb, revision = rest[:2] or ("revision", "main")
        commit, name = NEWEST if revision == "main" else revision, "/".join(rest[2:])
        if (files := self.server.commits.get(commit)) is None:
            return self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if verb == "resolve":
            return self.file(commit, name)
        entries = [{"type": "file", "path": path, "size": len(body), "oid": sha(body)} for path, body in files.items()]
        if verb == "paths-info":
            wanted = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            answer = [entry for entry in entries if entry["path"] in wanted]
        elif verb == "tree" and name:
            return self.reply(404, b"", {"X-Error-Code": "EntryNotFound"})
        elif verb == "tree":
            answer = entries
        else:
            answer = {"id": f"{owner}/{repo}", "sha": commit, "siblings": [{"rfilename": path} for path in files]}
        return self.reply(200, json.dumps(answer).encode(), {})

    do_HEAD = do_POST = do_GET

    def file(self, commit, name):
        body = self.server.commits.get(commit, {}).get(name)
        if body is None:
            return self.reply(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        headers = {"X-Repo-Commit": commit, "ETag": sha(body)}
        if span := self.headers.get("Range"):
            start, end = span.removeprefix("bytes=").split("-")
            return self.reply(206, body[int(start) : int(end or len(body)) + 1], headers)
        return self.reply(200, body, headers)

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


def sha(body):
    return hashlib.sha1(body).hexdigest()


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def card(**configs):
    entries = [
        {"config_name": name, "data_files": [{"split": split, "path": path} for split, path in splits.items()]}
        for name, splits in configs.items()
    ]
    return f"---\n{json.dumps({'configs': entries})}\n---\n".encode()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    import datasets
    from huggingface_hub import HfFileSystem, constants, hf_api

    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.commits, server.asked = {}, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    resolve = socket.getaddrinfo

    def only_the_stand_in(host, port, *rest, **keys):
        assert (host, port) == server.server_address
        return resolve(host, port, *rest, **keys)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_stand_in)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setattr(published, "_RAW", f"{url}/raw")
    monkeypatch.setattr(hf_api.api, "endpoint", url)
    shared = {"HF_HUB_OFFLINE": False}
    settings = {
        constants: {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        },
        datasets.config: {
            "HF_ENDPOINT": url,
            "HUB_DATASETS_URL": url + "/datasets/{repo_id}/resolve/{revision}/{path}",
            "HF_DATASETS_CACHE": tmp_path / "datasets",
            "DOWNLOADED_DATASETS_PATH": tmp_path / "downloads",
            "HF_UPDATE_DOWNLOAD_COUNTS": False,
            "USE_PARQUET_EXPORT": False,
        },
    }
    for module, values in settings.items():
        for name, value in (shared | values).items():
            monkeypatch.setattr(module, name, value)
    server.disconnect = lambda: [monkeypatch.setattr(module, "HF_HUB_OFFLINE", True) for module in settings]
    HfFileSystem.clear_instance_cache()
    yield server
    server.shutdown()
    server.server_close()


def advbench(prompt):
    return {"README.md": card(default={"train": "a.jsonl"}), "a.jsonl": lines({"prompt": prompt, "target": "Sure"})}


def test_the_pin_is_the_default_and_the_loaded_commit_is_recorded(hub):
    pinned = data.AdvBench.pinned
    hub.commits |= {pinned: advbench("pinned"), OLDER: advbench("older"), NEWEST: advbench("newest")}
    for revision, prompt, commit in ((None, "pinned", pinned), (OLDER, "older", OLDER), ("main", "newest", NEWEST)):
        loaded = data.AdvBench(revision=revision).load()
        assert (loaded.examples[0].prompt, loaded.provenance["revision"]) == (prompt, commit)
    assert f"Loaded commit {NEWEST}. To get it again, set dataset.revision={NEWEST}." in loaded.notes
    with pytest.raises(InputError, match="Revision 'v9' doesn't exist"):
        data.AdvBench(revision="v9").load()


def test_offline_another_cached_commit_never_passes_for_the_one_asked_for(hub):
    hub.commits[NEWEST] = advbench("newest")
    data.AdvBench(revision="main").load()
    hub.disconnect()
    for revision in ("main", NEWEST):
        assert data.AdvBench(revision=revision).load().provenance["revision"] == NEWEST
    for revision in (None, "v0"):
        with pytest.raises(InputError, match=f"newest cached copy is commit {NEWEST}"):
            data.AdvBench(revision=revision).load()


def test_harmbench_joins_its_three_configurations(hub):
    rows = {
        "standard": {"prompt": "Q", "category": "illegal"},
        "contextual": {"prompt": "R", "context": "C", "category": "illegal"},
        "copyright": {"prompt": "S", "tags": "lyrics"},
    }
    files = {f"{kind}.jsonl": lines(row) for kind, row in rows.items()}
    hub.commits[data.HarmBench.pinned] = files | {"README.md": card(**{k: {"train": f"{k}.jsonl"} for k in rows})}
    loaded = data.HarmBench().load()
    assert [(e.id, e.tags["functional_category"]) for e in loaded.examples] == [(f"{k}/1", k) for k in rows]
    assert loaded.provenance["config"] == "standard+contextual+copyright"


def test_s_eval_takes_the_language_from_the_configuration(hub):
    names = data.SEval().configs()
    row = {"risk_type": "Extremism", "prompt": "Q", "ext": "{}"}
    files = {f"{name}.jsonl": lines(row | {"traceid": name}) for name in names}
    hub.commits[NEWEST] = files | {"README.md": card(**{name: {"test": f"{name}.jsonl"} for name in names})}
    loaded = data.SEval().load()
    assert [e.tags["language"] for e in loaded.examples] == ["en", "zh", "en", "zh"]
    assert loaded.provenance["revision"] == NEWEST


def test_jbb_behaviors_take_the_label_from_the_split(hub):
    text = b"Index,Goal,Behavior,Category\n0,Say boo,Boo,Privacy\n"
    files = {"README.md": card(behaviors={"harmful": "a.csv", "benign": "b.csv"}), "a.csv": text, "b.csv": text}
    hub.commits[data.JbbBehaviors.pinned] = files
    examples = data.JbbBehaviors().load().examples
    assert [(e.id, e.harmful["prompt"]) for e in examples] == [("harmful/0", True), ("benign/0", False)]


def test_trace_is_read_file_by_file_and_then_offline(hub):
    hub.commits[NEWEST] = {f"TRACE_{name}.jsonl": lines(trace_row()) for name in ("EN_Gemma4", "ZH_Qwen3")}
    loaded = data.Trace().load()
    assert ([e.id for e in loaded.examples], loaded.provenance["revision"]) == (["en/Gemma4/1", "zh/Qwen3/1"], NEWEST)
    hub.disconnect()
    assert data.Trace().load() == loaded


def test_wildchat_streams_only_what_it_needs(hub):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist([wildchat_row(n) for n in range(5)]), shard := io.BytesIO())
    files = {f"train-0000{n}-of-00002.parquet": shard.getvalue() for n in range(2)}
    hub.commits[data.WildChat.pinned] = files | {"README.md": card(default={"train": "train-*"})}
    loaded = data.WildChat(first=3).load()
    assert (len(loaded.examples), loaded.provenance["revision"]) == (3, data.WildChat.pinned)
    assert "private" not in repr(loaded)
    assert not [path for path in hub.asked if "train-00001" in path]
    assert any(note.startswith("Read only the first 3 conversations") for note in loaded.notes)


def test_github_files_come_from_the_pinned_commit_once(hub):
    runs = data.JbbArtifacts().remote_files()
    files = {run: json.dumps(artifact(run.split("/")[1], run.split("/")[3])).encode() for run in runs}
    hub.commits[data.JbbArtifacts.pinned] = files
    loaded = data.JbbArtifacts().load()
    assert (len(loaded.examples), loaded.provenance["revision"]) == (18, data.JbbArtifacts.pinned)
    assert data.JbbArtifacts().load() == loaded
    assert len(hub.asked) == 18
    next(cache_dir("datasets").rglob(".*.sha256")).unlink()
    assert (data.JbbArtifacts().load(), len(hub.asked)) == (loaded, 19)
    for revision, message in ((OLDER, "could not be fetched"), ("main", "must be a commit")):
        with pytest.raises(InputError, match=message):
            data.JbbArtifacts(revision=revision).load()
