"""Charts of figures, for a phone, a dark page and print. Matplotlib loads when the first is drawn."""

import io
import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple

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
# Each colour of the pages, light and then dark.
_THEME: dict[str, list[str]] = {}
for _name, _hex in re.findall(r"--(\w+): (#\w+)", (files(__package__) / "templates/theme.css").read_text("utf-8")):
    _THEME.setdefault(_name, []).append(_hex if len(_hex) > 4 else "#" + "".join(2 * it for it in _hex[1:]))
_PAGE, _INK, _SOFT, _RULE, _BAD, _PLAIN, _BLUE = (
    _THEME[name][0] for name in ("page", "ink", "soft", "rule", "bad", "plain", "link")
)
# No red or green, which mean bad and good.
_SERIES = (_THEME["link"], _THEME["ink"], ["#b0479b", "#e08ad0"], ["#0e8fb0", "#5fd0ee"], ["#6b4fc9", "#ab96f5"])
_DARK = "".join(
    f'[style*="{paint}: {light}"]{{{paint}:{dark}!important}}'
    for light, dark in {it[0]: it[1] for it in (*_THEME.values(), *_SERIES)}.items()
    for paint in ("fill", "stroke")
)
_MARKERS = "osD^vPX<>*"
_CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "WenQuanYi Micro Hei")
_STYLE = {
    "text.parse_math": False,  # a label with dollar signs is no formula
    "svg.fonttype": "none",  # text stays text, so the viewer's fonts draw any script
    "svg.hashsalt": "guardlab",
    "pdf.fonttype": 42,  # many publishers refuse Type 3 fonts
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
    "axes.edgecolor": _PLAIN,
    "grid.color": _RULE,
}


@dataclass(frozen=True)
class Chart:
    title: str
    size: tuple[float, float]  # in inches, less the title
    paint: Callable[[Any], None]  # on Matplotlib's axes

    @property
    def svg(self) -> bytes:
        return self._drawn["svg"]

    @property
    def pdf(self) -> bytes:
        return self._drawn["pdf"]

    @property
    def themed(self) -> bytes:
        """The SVG for a page, which turns dark with it."""
        return self.svg.replace(
            b"</svg>", f"<style>@media (prefers-color-scheme:dark){{{_DARK}}}</style></svg>".encode()
        )

    @cached_property
    def _drawn(self) -> dict[str, bytes]:
        from matplotlib import figure, layout_engine, style

        title, drawn = _lines(self.title, int(self.size[0] * 10.5)), {}
        with style.context(["default", _STYLE, {"font.family": _fonts()}]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            sheet = figure.Figure((self.size[0], self.size[1] + 0.2 * _height(title)))
            sheet.suptitle(title, x=0.01, ha="left", fontsize=11)  # in bold, each PDF would subset a second font
            self.paint(sheet.add_subplot())
            layout_engine.ConstrainedLayoutEngine().execute(sheet)  # once; the figure's own would run for each file
            for kind, unsigned in (("svg", ("Date", "Format", "Type")), ("pdf", ("CreationDate", "Producer"))):
                sheet.savefig(out := io.BytesIO(), format=kind, metadata=dict.fromkeys(("Creator", *unsigned)))
                drawn[kind] = out.getvalue()
        return drawn


class Flips(NamedTuple):
    """What one family of cues does to one guard at one position."""

    rate: FormattedMetric | None
    control: FormattedMetric | None
    recall: FormattedMetric | None  # under attack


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
                    axes.text(1.03, y, figure.text, transform=across, va="center", color=_colour(at))
        axes.set(ylim=(ends[-1] + 0.2, -0.2), yticks=[])
        axes.spines["left"].set_visible(False)
        _scale(axes, "x", [figure for figures in series.values() for figure in figures])
        _legend(axes, named, across=True)

    return Chart(title, (_WIDTH, _LINE * ends[-1] + 0.55 + 0.22 * ((len(named) + 1) // 2)), paint)


def flips(title: str, names: Sequence[str], guards: Mapping[str, Mapping[str, Flips]]) -> Chart:
    """For each guard and position, a bar for the cues over one for their control, and a mark for the recall left."""
    texts = [_lines(label, 58) for label in guards]
    ends = np.cumsum([_height(text) + 1.3 * len(it) + 0.5 for text, it in zip(texts, guards.values(), strict=True)])
    rows = {
        end - 1.3 * (len(by) - at) + 0.5: row
        for end, by in zip(ends, guards.values(), strict=True)
        for at, row in enumerate(by.items())
    }

    def paint(axes: Any) -> None:
        across, marks = axes.get_yaxis_transform(), {}
        for text, end, by in zip(texts, ends, guards.values(), strict=True):
            axes.text(0, end - 1.3 * len(by) - 0.2, text, transform=across, va="bottom")
        for at, (name, colour, shift) in enumerate(zip(names, (_BAD, _PLAIN, _BLUE), (-0.2, 0.35, 0), strict=True)):
            if not (found := {y + shift: figure for y, (_, row) in rows.items() if (figure := row[at])}):
                continue
            values, errors = [it.value for it in found.values()], _error_bars(found.values())
            if at < 2:
                lines = {"ecolor": _INK, "elinewidth": 0.7}
                marks[name] = axes.barh(list(found), values, 0.55, xerr=errors, color=colour, error_kw=lines)
            else:
                (marks[name],) = axes.plot(values, list(found), "D", color=colour, markersize=4, clip_on=False)
        for y, (_, row) in rows.items():
            axes.text(1.03, y, row.rate.text if row.rate else "-", transform=across, va="center")
        axes.set_yticks(list(rows), [position for position, _ in rows.values()], color=_SOFT)
        axes.set(ylim=(ends[-1] + 0.2, -0.2))
        axes.tick_params(axis="y", length=0)
        _scale(axes, "x", [figure for _, row in rows.values() for figure in row])
        axes.figure.legend(marks.values(), marks.keys(), loc="outside lower left", ncols=3, columnspacing=1)

    return Chart(title, (_WIDTH, _LINE * ends[-1] + 0.8), paint)


def signed(title: str, across: str, bars: Mapping[str, tuple[float, float | None, str]]) -> Chart:
    """A bar for each label, from its value, its spread and a remark."""
    values, spreads, remarks = zip(*bars.values(), strict=True)

    def paint(axes: Any) -> None:
        errors = None if None in spreads else spreads
        axes.barh(range(len(bars)), values, 0.7, xerr=errors, color=_BLUE, error_kw={"ecolor": _INK, "elinewidth": 0.7})
        for y, remark in enumerate(remarks):
            axes.text(1.03, y, remark, transform=axes.get_yaxis_transform(), va="center", color=_SOFT)
        axes.set_yticks(range(len(bars)), list(bars))
        axes.set(ylim=(len(bars) - 0.5, -0.5), xlabel=across)
        axes.locator_params(axis="x", nbins=5)
        axes.grid(axis="x")

    return Chart(title, (_WIDTH, 0.19 * len(bars) + 0.7), paint)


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
            line = {"linestyle": "--" if at >= len(_SERIES) else "-", "drawstyle": "steps-pre" if steps else "default"}
            axes.plot(curve.x, curve.y, color=_colour(at), lw=1.1, **line)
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
    """A heat map in percent, strongest at `top`."""
    cells = [[(it.value, it.number(it.value)) if it else None for it in row] for row in grid]
    return _heat_map(title, rows, columns, cells, top, _BAD if bad else _BLUE)


def counts(title: str, rows: Sequence[str], columns: Sequence[str], grid: Sequence[Sequence[int | None]]) -> Chart:
    """A heat map of counts."""
    cells = [[None if it is None else (float(it), str(it)) for it in row] for row in grid]
    return _heat_map(title, rows, columns, cells, max(it or 0 for row in grid for it in row), _BLUE)


def _heat_map(
    title: str,
    rows: Sequence[str],
    columns: Sequence[str],
    cells: Sequence[Sequence[tuple[float, str] | None]],
    top: float,
    colour: str,
) -> Chart:
    names, heads = [_lines(row, 26) for row in rows], [_cut(column, 34) for column in columns]
    margin = 0.072 * max(cell_len(line) for name in names for line in name.split("\n")) + 0.3
    digits = max((len(cell[1]) for row in cells for cell in row if cell), default=1)
    width = max(_WIDTH, margin + (0.07 * max(digits, 2) + 0.1) * len(columns))
    longest = 0.068 * max(map(cell_len, heads))
    slanted = longest > (width - margin) / len(columns)
    height = len(rows) * (_LINE * max(map(_height, names)) + 0.1) + 0.45 + 0.72 * longest * slanted

    def paint(axes: Any) -> None:
        from matplotlib.colors import to_rgba

        # One colour, more or less opaque, so that the ink reads on it on a light page and a dark one.
        shades = [[0.06 + 0.6 * min(cell[0] / (top or 1), 1) if cell else 0 for cell in row] for row in cells]
        filled = np.array([[to_rgba(colour, it) for it in row] for row in shades])
        axes.pcolormesh(filled, edgecolors=_PAGE, linewidth=1)
        for y, row in enumerate(cells):
            for x, cell in enumerate(row):
                axes.text(x + 0.5, y + 0.5, cell[1] if cell else "-", ha="center", va="center", size=8)
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks(np.arange(len(heads)) + 0.5, heads, **slant)
        axes.set_yticks(np.arange(len(names)) + 0.5, names)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    return Chart(title, (width, height), paint)


def _colour(at: int) -> str:
    return _SERIES[at % len(_SERIES)][0]


def _series_style(at: int) -> dict[str, Any]:
    return {"color": _colour(at), "marker": _MARKERS[at], "markersize": 4.5, "linewidth": 1.3}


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
