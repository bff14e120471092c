"""rows.html: every row with its text and verdicts, in one offline page."""

from guardlab.report.rows.model import OUTCOMES, ROW_LIMIT, Outcome, RowSet
from guardlab.report.rows.page import write_rows

__all__ = ["OUTCOMES", "ROW_LIMIT", "Outcome", "RowSet", "write_rows"]
