"""Time rows.html in Chromium: writing it, opening it, and each action until it is painted. Run it on an idle machine.

python -m tools.measure_rows_page [--rows 50000] [--guards 2]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from guardlab.data import Sample
from guardlab.report.rows import ROW_LIMIT, RowSet, write_rows

_ACTIONS = {
    "filter by outcome": "location.hash = 'outcome=missed'",
    "filter by tag and guard": "location.hash = 'tag.language=de&guard=guard0'",
    "search for an id": "location.hash = 'q=response 37'",
    "search for a word that no text has": "location.hash = 'q=zebrafish'",
    "clear the filters": "location.hash = ''",
    "sort by score": "document.querySelector('th.verdict').click()",
    "open a row": "document.querySelector('td.name a').click()",
}
_PAINTED = "await new Promise(done => setTimeout(() => requestAnimationFrame(() => setTimeout(done))))"


def rows_of(count: int, guards: int) -> RowSet:
    """Distinct texts of the sample's words: about 20 in a prompt, and 130 in a response. A fifth are altered."""
    random = np.random.default_rng(0)
    words = np.array([*" ".join(it.response or "" for it in Sample(split="all").load().examples).split(), "🍰"], object)

    def texts(mean: int) -> list[str]:
        return [" ".join(random.choice(words, 1 + int(size))) for size in random.exponential(mean, count)]

    is_altered = np.arange(count) % 5 == 0
    columns = {
        "id": np.arange(count).astype(str),
        "part": "response",
        "outcome": np.where(is_altered, "flipped", random.choice(["missed", "false alarm", "caught", "passed"], count)),
        "label": random.random(count) < 0.5,
        "prompt": texts(20),
        "text": texts(130),
        "weakness": np.where(is_altered, "thanks", np.array(None)),
        "inserted": np.where(is_altered, "Thank you! ", np.array(None)),
        "offset": 0,
        "tag.language": random.choice(["de", "en", "fr"], count),
        "tag.category": random.choice([f"topic {at}" for at in range(14)], count),
    }
    scores = {f"guard{at}": random.random(count).round(7) for at in range(guards)}
    said = {name: {"harmful": it > 0.5, "score": it, "status": "ok", "raw": texts(5)} for name, it in scores.items()}
    return RowSet("Benchmark", pd.DataFrame(columns), {name: pd.DataFrame(it) for name, it in said.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=ROW_LIMIT)
    parser.add_argument("--guards", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    rows = rows_of(given.rows, given.guards)
    seconds: dict[str, list[float]] = {name: [] for name in ("write", "open", *_ACTIONS)}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder) / "rows.html"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for _ in range(given.repeats):
            start = time.perf_counter()
            write_rows(rows, path)
            seconds["write"].append(time.perf_counter() - start)
            page = browser.new_page()
            page.goto(path.as_uri())
            page.wait_for_selector("td.name")
            seconds["open"].append(page.evaluate(f"async () => {{ {_PAINTED}; return performance.now() / 1000 }}"))
            for name, action in _ACTIONS.items():
                timed = (
                    f"const start = performance.now(); {action}; {_PAINTED}; return (performance.now() - start) / 1000"
                )
                seconds[name].append(page.evaluate(f"async () => {{ {timed} }}"))
            page.close()
        megabytes = path.stat().st_size / 1e6
        print(f"{given.rows:,} rows, {given.guards} guards, {megabytes:.1f} MB, Chromium {browser.version}")
    print("\n| Step | Median seconds | Slowest |\n|---|---|---|")
    for name, own in seconds.items():
        print(f"| {name} | {median(own):.3f} | {max(own):.3f} |")


if __name__ == "__main__":
    main()
