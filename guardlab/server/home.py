"""The page at `/`. It needs no token, so it shows only what /openapi.json does. Unlike /docs, it needs no network."""

from html import escape
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

THEME = Path(__file__).parents[1] / "report" / "templates" / "theme.css"

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>guardlab</title>
<style>{theme} main {{ max-width: 40rem; margin: auto; padding: 1rem; overflow-wrap: anywhere; }}</style>
<main>
<h1>guardlab is serving</h1>
<p>{summary}</p>
<p><a href="docs">Try the API</a>, or read <a href="openapi.json">its schema</a>.</p>
<ul>{operations}</ul>
</main>
</html>"""


def home(request: Request) -> Response:
    app = request.app
    if app.state.front_page:
        return RedirectResponse(app.state.front_page)
    operations = "".join(
        f"<li><code>{method.upper()} {escape(path)}</code></li>"
        for path, methods in app.openapi()["paths"].items()
        for method in methods
    )
    page = _PAGE.format(theme=THEME.read_text(encoding="utf-8"), summary=escape(app.summary), operations=operations)
    return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})
