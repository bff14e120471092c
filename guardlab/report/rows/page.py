"""Write rows.html: a fixed page around the rows' JSON. Its scripts put text into the page only as text."""

import json
import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from guardlab.core.files import atomic
from guardlab.core.privacy import ROW_TEXT_MARK
from guardlab.report.rows.model import RowSet
from guardlab.report.rows.payload import payload_of
from guardlab.runs.layout import REPORT

_SCRIPTS = ("data", "text", "search", "filters", "detail", "export", "table", "page")  # one module, in this order
_DATA = "\0"  # where the JSON goes


def write_rows(rows: RowSet, path: Path) -> None:
    data = json.dumps(payload_of(rows), ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    head, tail = _page(rows.with_text)
    with atomic(path) as scratch, scratch.open("wb") as file:
        # A lone surrogate becomes "?", as in predictions.parquet. With no "<", no text can end its element.
        file.writelines([head, data.encode(errors="replace").replace(b"<", rb"\u003c"), tail])


@cache
def _page(with_text: bool) -> list[bytes]:
    """What comes before the JSON, and after it."""
    from itables import options

    library = re.sub("(?i)<(?=!--|/script)", r"\\x3C", Path(options.dt_bundle).read_text(encoding="utf-8"))
    script = "".join(_read(f"rows/static/{name}.js") for name in _SCRIPTS)
    style = _read("templates/theme.css") + _read("rows/static/page.css")
    policy = f"default-src 'none'; script-src {_hash(library)} {_hash(script)}; style-src {_hash(style)}"
    page = _read("rows/static/page.html").format(
        mark=ROW_TEXT_MARK if with_text else "",
        policy=f"{policy}; base-uri 'none'; form-action 'none'",
        style=style,
        report=REPORT,
        data=_DATA,
        library=library,
        script=script,
    )
    return page.encode().split(_DATA.encode(), 1)


def _read(name: str) -> str:
    return files("guardlab.report").joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
