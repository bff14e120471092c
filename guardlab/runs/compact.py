"""A prediction table at about 100 bytes a verdict: words are categories, and texts are the examples' own strings."""

from collections.abc import Sequence

import pandas as pd
from pandas.api.types import union_categoricals

TEXTS = ("prompt", "text")


def compacted(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({name: "category" for name in table if table[name].dtype == "str"})


def expanded(table: pd.DataFrame) -> pd.DataFrame:
    """With the types that predictions.parquet has."""
    return table.astype({name: "str" for name in table if table[name].dtype == "category" or name in TEXTS})


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Compact tables, one below the other. They give up each column as it is copied."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.columns):
        pieces = [table.pop(name) if name in table else _untagged(len(table)) for table in tables]
        is_words = pieces[0].dtype == "category"
        columns[name] = pd.Series(union_categoricals(pieces)) if is_words else pd.concat(pieces, ignore_index=True)
    return pd.DataFrame(columns, copy=False)


def _untagged(rows: int) -> pd.Series:
    return pd.Series([None] * rows, dtype="str").astype("category")
