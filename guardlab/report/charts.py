"""Charts of figures, narrow enough to read on a phone. Matplotlib loads when the first is drawn."""

import io
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from guardlab.metrics import Rows
from guardlab.metrics.classification import Ranked
from guardlab.metrics.intervals import Floats
from guardlab.report.figures import FormattedMetric, as_xml_text

Series = Mapping[str, Sequence[FormattedMetric | None]]

_WIDTH = 4.7  # inches
_LINE = 0.16  # of text
_COLOURS = (
    "#2f6fba",
    "#c4432b",
    "#1a7f5a",
    "#b07d10",
    "#8250b5",
    "#1b9aaa",
    "#d0609b",
    "#59636e",
    "#7a9a01",
    "#1c2128",
)
_MARKERS = "osD^vPX<>*"
_CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "WenQuanYi Micro Hei")
_STYLE = {
    "text.parse_math": False,  # a label with dollar signs is no formula
    "svg.fonttype": "none",  # text stays text, so the viewer's fonts draw any script
    "svg.hashsalt": "guardlab",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa4af",
    "axes.axisbelow": True,
    "grid.color": "#e4e8ec",
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Chart:
    title: str
    size: tuple[float, float]  # in inches, less the title
    paint: Callable[[Any], None]  # on Matplotlib's axes

    @cached_property
    def svg(self) -> bytes:
        from matplotlib import figure, style

        title = _lines(self.title, int(self.size[0] * 10))
        with style.context(["default", _STYLE, {"font.family": _fonts()}]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            sheet = figure.Figure((self.size[0], self.size[1] + 0.2 * _height(title)), layout="constrained")
            sheet.suptitle(title, x=0.01, ha="left", fontsize=10, fontweight="bold")
            self.paint(sheet.add_subplot())
            unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            sheet.savefig(out := io.BytesIO(), format="svg", metadata=unsigned)
        return out.getvalue()


@dataclass(frozen=True)
class Curve:
    x: np.ndarray
    y: np.ndarray
    marked: tuple[float | None, float | None]


def curve_points(rows: Rows) -> tuple[Floats, Floats, Floats]:
    """FPR, recall and precision at each distinct score, from the highest. Failures rank as they do in AUROC."""
    harmful, harmless = (Ranked(rows.labelled(label)).scores for label in (True, False))
    thresholds = np.unique(-np.r_[harmful, harmless])
    true, false = (np.searchsorted(-scores, thresholds, "right") for scores in (harmful, harmless))
    return false / len(harmless), true / len(harmful), true / (true + false)


def intervals(title: str, labels: Sequence[str], series: Series) -> Chart:
    """A dot plot: each label above its figures, with a line for each interval."""
    series = {name: figures for name, figures in series.items() if any(figures)}
    texts = [_lines(label, 58) for label in labels]
    ends = np.cumsum([_height(text) + 0.8 * len(series) + 0.55 for text in texts])
    named = list(series) if len(series) > 1 else []

    def paint(axes: Any) -> None:
        across = axes.get_yaxis_transform()
        for row, (text, end) in enumerate(zip(texts, ends, strict=True)):
            first = end - 0.8 * len(series) + 0.1
            axes.text(0, first - 0.45, text, transform=across, va="bottom")
            for at, figures in enumerate(series.values()):
                if figure := figures[row]:
                    y = first + 0.8 * at
                    axes.errorbar(figure.value, y, xerr=_error_bars([figure]), **_series_style(at), clip_on=False)
                    axes.text(1.03, y, figure.text, transform=across, va="center", color=_COLOURS[at])
        axes.set(ylim=(ends[-1] + 0.2, -0.2), yticks=[])
        axes.spines["left"].set_visible(False)
        _scale(axes, "x", [figure for figures in series.values() for figure in figures])
        _legend(axes, named, across=True)

    return Chart(title, (_WIDTH, _LINE * ends[-1] + 0.55 + 0.22 * ((len(named) + 1) // 2)), paint)


def trends(title: str, across: str, steps: Sequence[str], series: Series) -> Chart:
    """A line chart over evenly spaced steps, with error bars."""

    def paint(axes: Any) -> None:
        for at, figures in enumerate(series.values()):
            nudge = 0.3 * (at - (len(series) - 1) / 2) / len(series)  # so that intervals do not hide each other
            if found := {x + nudge: figure for x, figure in enumerate(figures) if figure}:
                values = [figure.value for figure in found.values()]
                axes.errorbar(list(found), values, yerr=_error_bars(found.values()), **_series_style(at), clip_on=False)
        axes.set_xticks(range(len(steps)), steps)
        axes.set_xlabel(across)
        _scale(axes, "y", [figure for figures in series.values() for figure in figures])
        _legend(axes, list(series))

    return Chart(title, (_WIDTH, 2.7 + _legend_height(list(series))), paint)


def points(title: str, across: str, up: str, named: Mapping[str, tuple[FormattedMetric, FormattedMetric]]) -> Chart:
    """A scatter plot with error bars in both directions."""

    def paint(axes: Any) -> None:
        for at, (x, y) in enumerate(named.values()):
            axes.errorbar(
                x.value, y.value, _error_bars([y]), _error_bars([x]), **_series_style(at), elinewidth=0.6, clip_on=False
            )
        axes.set(xlabel=across, ylabel=up)
        for side, figures in zip("xy", zip(*named.values(), strict=True), strict=True):
            _scale(axes, side, figures)
        _legend(axes, list(named))

    return Chart(title, (_WIDTH, 3.3 + _legend_height(list(named))), paint)


def curves(title: str, across: str, up: str, named: Mapping[str, Curve], *, steps: bool) -> Chart:
    """ROC or precision-recall curves, each with one point marked."""

    def paint(axes: Any) -> None:
        for at, curve in enumerate(named.values()):
            axes.plot(curve.x, curve.y, color=_COLOURS[at], lw=1.1, drawstyle="steps-pre" if steps else "default")
            if None not in curve.marked:
                axes.plot(*curve.marked, **_series_style(at), zorder=3, clip_on=False)
        axes.set(xlabel=across, ylabel=up, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(_percent)
        axes.grid()
        _legend(axes, list(named))

    return Chart(title, (_WIDTH, 3.5 + _legend_height(list(named))), paint)


def rates(
    title: str,
    rows: Sequence[str],
    columns: Sequence[str],
    grid: Sequence[Sequence[FormattedMetric | None]],
    top: float,
    *,
    bad: bool = True,
) -> Chart:
    """A heat map in percent, darkest at `top`."""
    cells = [[(it.value, it.number(it.value)) if it else None for it in row] for row in grid]
    return _heat_map(title, rows, columns, cells, top, "Reds" if bad else "Blues")


def counts(title: str, rows: Sequence[str], columns: Sequence[str], grid: Sequence[Sequence[int | None]]) -> Chart:
    """A heat map of counts."""
    cells = [[None if it is None else (float(it), str(it)) for it in row] for row in grid]
    return _heat_map(title, rows, columns, cells, max(it or 0 for row in grid for it in row), "Blues")


def _heat_map(
    title: str,
    rows: Sequence[str],
    columns: Sequence[str],
    cells: Sequence[Sequence[tuple[float, str] | None]],
    top: float,
    colours: str,
) -> Chart:
    names, heads = [_lines(row, 26) for row in rows], [_cut(column, 34) for column in columns]
    margin = 0.072 * max(cell_len(line) for name in names for line in name.split("\n")) + 0.3
    digits = max((len(cell[1]) for row in cells for cell in row if cell), default=1)
    width = max(_WIDTH, margin + (0.07 * max(digits, 2) + 0.1) * len(columns))
    longest = 0.068 * max(map(cell_len, heads))
    slanted = longest > (width - margin) / len(columns)
    height = len(rows) * (_LINE * max(map(_height, names)) + 0.1) + 0.45 + 0.72 * longest * slanted

    def paint(axes: Any) -> None:
        values = np.array([[cell[0] if cell else np.nan for cell in row] for row in cells])
        axes.pcolormesh(values, cmap=colours, vmin=0, vmax=top or 1, edgecolors="white", linewidth=1)
        for y, row in enumerate(cells):
            for x, cell in enumerate(row):
                ink = "white" if cell and cell[0] > 0.6 * (top or 1) else "black"
                axes.text(x + 0.5, y + 0.5, cell[1] if cell else "-", ha="center", va="center", color=ink, size=8)
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks(np.arange(len(heads)) + 0.5, heads, **slant)
        axes.set_yticks(np.arange(len(names)) + 0.5, names)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    return Chart(title, (width, height), paint)


def _series_style(at: int) -> dict[str, Any]:
    return {"color": _COLOURS[at], "marker": _MARKERS[at], "markersize": 4.5, "linewidth": 1.3}


def _error_bars(figures: Collection[FormattedMetric]) -> list[list[float]]:
    down = [0 if it.low is None else max(it.value - it.low, 0) for it in figures]
    return [down, [0 if it.high is None else max(it.high - it.value, 0) for it in figures]]


def _scale(axes: Any, side: str, figures: Sequence[FormattedMetric | None]) -> None:
    """Set up one axis. For rates it is in percent, and starts at zero."""
    axes.grid(axis=side)
    if all(it.unit == "rate" for it in figures if it):
        top = max((max(it.value, it.high or 0) for it in figures if it), default=0)
        axes.set(**{f"{side}lim": (0, min(1.05 * top, 1) or 1)})
        getattr(axes, f"{side}axis").set_major_formatter(_percent)


def _percent(value: float, _: int) -> str:
    return f"{round(100 * value, 6):g}%"


def _legend(axes: Any, names: Sequence[str], *, across: bool = False) -> None:
    from matplotlib.lines import Line2D

    if names:
        # Set afterwards, as Matplotlib drops a label that starts with an underscore.
        marks = [Line2D([], [], **_series_style(at)) for at in range(len(names))]
        legend = axes.figure.legend(marks, ["x"] * len(names), loc="outside lower left", ncols=2 if across else 1)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(_lines(name, 54))


def _legend_height(names: Sequence[str]) -> float:
    return sum(0.04 + _LINE * _height(_lines(name, 54)) for name in names)


def _lines(text: str, width: int) -> str:
    return "\n".join(line.plain.strip() for line in Text(_cut(text, 4 * width)).wrap(Console(), width))


def _cut(text: str, most: int) -> str:
    text = as_xml_text(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _height(text: str) -> int:
    return text.count("\n") + 1


@cache
def _fonts() -> list[str]:
    from matplotlib.font_manager import get_font_names

    return ["DejaVu Sans", *[name for name in _CJK_FONTS if name in get_font_names()][:1], "sans-serif"]
