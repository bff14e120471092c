"""What a run puts into rows.html."""

from collections import Counter

import pytest

from guardlab.tasks.steps import rows_page


@pytest.fixture
def pages(monkeypatch):
    """The `RowSet` of each page that is written, by its folder."""
    written, write = {}, rows_page.write_rows

    def noting(rows, path):
        write(rows, path)
        written[path.parent.resolve()] = rows

    monkeypatch.setattr(rows_page, "write_rows", noting)
    return written


def tally(page, guard=None, weakness=None, **equal):
    """How many rows have each outcome: the page's, or one guard's own. By default, of the clean rows."""
    rows = page.rows if guard is None else page.rows.assign(outcome=page.verdicts[guard]["outcome"])
    rows = rows[rows["weakness"].isna() if weakness is None else rows["weakness"] == weakness]
    for column, value in equal.items():
        rows = rows[rows[column] == value]
    return Counter(rows["outcome"].dropna())
