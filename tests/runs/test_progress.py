from types import SimpleNamespace

import pytest

from guardlab.core.console import verbosely
from guardlab.runs import progress


@pytest.mark.parametrize(("verbose", "lines"), [(False, 3), (True, 41)])
def test_a_log_of_ten_minutes_has_few_lines_unless_verbose(verbose, lines, monkeypatch, capsys):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with verbosely(verbose), progress.progress("Judging", 600, 600) as advance:
        for _ in range(600):
            clock.now += 1
            advance(1, 1)
    assert len(capsys.readouterr().err.splitlines()) == lines
