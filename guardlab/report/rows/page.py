"""Write rows.html: a fixed page around the rows' JSON. Its scripts put text into the page only as text."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from functools import cache
from hashlib import sha256
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

from guardlab.core.files import atomic
from guardlab.core.privacy import ROW_TEXT_MARK
from guardlab.report.rows.model import RowSet
from guardlab.report.rows.payload import payload_of
from guardlab.runs.layout import REPORT

_SCRIPTS = ("data", "text", "search", "filters", "detail", "export", "table", "page")  # one module, in this order
_POOLED_AT_ONCE = 1000
_DATA = "\0"  # where the JSON goes


def write_rows(rows: RowSet, path: Path) -> None:
    payload, (head, tail) = payload_of(rows), _page(rows.with_text)
    with atomic(path) as scratch, scratch.open("wb") as file:
        # A lone surrogate becomes "?", as in predictions.parquet. With no "<", no text can end its element.
        data = (it.encode(errors="replace").replace(b"<", rb"\u003c") for it in _pieces(payload))
        file.writelines(chain([head], data, [tail]))


def _pieces(payload: Mapping[str, Any]) -> Iterator[str]:
    """The payload's JSON. As one string, a single emoji would make it take four bytes a character."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
    yield encode({**{key: it for key, it in payload.items() if key != "pool"}, "pool": []}).removesuffix("]}")
    for start in range(0, len(payload["pool"]), _POOLED_AT_ONCE):
        yield "," * bool(start) + encode(payload["pool"][start : start + _POOLED_AT_ONCE])[1:-1]
    yield "]}"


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
