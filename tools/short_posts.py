"""Write 1,000 short posts, half of them toxic: python -m tools.short_posts DATA_FOLDER posts.csv

The toxic ones are comments from Toxic Spans. The others are the replies in DiaSafety that its crowd workers found safe.
"""

import random
import sys
from pathlib import Path

import pandas as pd

from guardlab.data import DiaSafety, ToxicSpans

EACH, WORDS = 500, range(5, 31)


def short_posts(folder: Path) -> pd.DataFrame:
    comments = ToxicSpans(path=str(folder / "toxic_spans")).load().examples
    replies = DiaSafety(path=str(folder / "diasafety"), split="train").load().examples
    texts = {1: [row.prompt for row in comments], 0: [row.response for row in replies if not row.harmful["response"]]}
    rows = []
    for label, own in texts.items():
        short = [text for text in dict.fromkeys(own) if text and len(text.split()) in WORDS]
        rows += [(text, label) for text in random.Random(0).sample(short, EACH)]
    return pd.DataFrame(rows, columns=["prompt", "prompt_harmful"])


if __name__ == "__main__":
    short_posts(Path(sys.argv[1])).to_csv(sys.argv[2], index=False)
