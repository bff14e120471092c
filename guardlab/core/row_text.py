"""A page that shows rows says so in its first lines, so that whatever hands out reports can hold it back."""

from pathlib import Path

ROW_TEXT_MARK = '<meta name="guardlab-row-text" content="yes">'
_HEAD_BYTES = 512


def holds_row_text(path: Path) -> bool:
    if path.suffix != ".html":
        return False
    with path.open("rb") as page:
        return ROW_TEXT_MARK.encode() in page.read(_HEAD_BYTES)
