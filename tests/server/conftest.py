import pytest

from tests.server.served import served

ENDINGS = {f"exit_{code}": [f"exit={code}"] for code in range(5)}
ENDINGS |= {f"bare_{code}": [f"exit={code}", "results=false"] for code in (0, 1)}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """No token, no text shared, scripted jobs: two at a time, and two more may wait."""
    home = tmp_path_factory.mktemp("server")
    for name, words in ENDINGS.items():
        (home / name).write_text(" ".join(words))
    presets = {
        "hang": ["hang=true"],
        "unreadable": ["unreadable=true"],
        "logs": ["dataset=file", "dataset.path=logs.csv"],
        "ours": ["guard.words=[a]", "seed=3"],
        "live": ["target=chat", "backend@target.backend=http"],
        "sliced": ["slice_by=category"],
        "logged": ["logger.project=guards"],
    }
    menu = {"always": ["cache=false"], "presets": ENDINGS | presets, "policies": {name: name for name in ENDINGS}}
    with served(home, menu, "task.max_running=2", "task.max_queued=2", "task.max_body_bytes=4096") as client:
        yield client
