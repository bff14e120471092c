"""The report's page: one file, whose only script filters the failures."""

from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from guardlab.core.files import atomic
from guardlab.core.row_text import ROW_TEXT_MARK
from guardlab.report.sweep.contents import Contents
from guardlab.report.sweep.failures import Failures
from guardlab.report.templating import template


def write_page(
    contents: Contents, failures: Failures, drawings: Mapping[str, bytes], path: Path, text_elsewhere: bool = False
) -> None:
    script = (files("guardlab.report") / "templates" / "search.js").read_text(encoding="utf-8")
    page = template("sweep.html.j2").render(
        contents=contents,
        failures=failures,
        # As an image, an SVG can run nothing and shares no ids or styles with the page.
        images={name: b64encode(svg).decode() for name, svg in drawings.items()},
        row_text_mark=ROW_TEXT_MARK if failures.has_text else "",
        text_elsewhere=text_elsewhere,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    with atomic(path) as scratch:
        scratch.write_bytes(page.encode())
