"""A report's answer as HTML for a notebook's cell. It holds no row text, and its styles reach nothing else."""

import re
from pathlib import Path

from guardlab.report.document import Report
from guardlab.report.html import templates

_REM = 14  # pixels, as in a notebook's own text
# A notebook has a theme of its own, whatever the system's is. These mark a dark one in JupyterLab, VS Code and Colab.
_IN_DARK_THEME = ':is([data-jp-theme-light="false"], .vscode-dark, html[theme="dark"]) &'


def as_cell(report: Report, page: Path) -> str:
    return templates().get_template("cell.html.j2").render(report=report, page=page, css=_nested_css())


def _nested_css() -> str:
    """The page's styles, for nesting in the rule of the cell's outer element."""
    css = templates().get_template("report.css").render()
    css = re.sub(r"/\*.*?\*/", "", css, flags=re.DOTALL)
    css = re.sub(r":root\b|^body\b", "&", css, flags=re.MULTILINE)
    css = css.replace("@media (prefers-color-scheme: dark)", _IN_DARK_THEME)
    css = re.sub(r"([\d.]+)rem\b", lambda size: f"{float(size[1]) * _REM:g}px", css)
    return " ".join(css.split())
