"""What all plots share: the style, users' names as labels, and axes of lambda."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from threading import Lock
from typing import Any

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from solvers.types.arrays import Floats

Json = dict[str, Any]

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE, GREEN = COLOURS[:3]
GREY, FAINT = "#666666", "#C4C4C4"
MARKERS = "osD^vPX"
LONGEST_NAME = 36

METRICS = {"deviance": "deviance", "mae": "mean absolute error", "auc": "AUC", "error_rate": "error rate"}

_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "axes.titlesize": 10,
    "figure.titlesize": 12,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",  # Names stay text, in any script that the viewer has a font for.
    "svg.hashsalt": "shrinkd",
    "text.parse_math": False,
}
_drawing = Lock()  # matplotlib's settings and fonts are shared by all threads

warnings.filterwarnings("ignore", "Glyph .* missing")  # It would put users' text in the log.


def render(plot: Callable[[Figure, Json], None], answer: Json, kind: str) -> bytes:
    with _drawing, rc_context(_STYLE), np.errstate(all="ignore"):
        figure, file = Figure((8, 5), layout="constrained"), io.BytesIO()
        plot(figure, answer)
        if answer.get("converged") is False:
            figure.supxlabel("Not converged: see the answer's warnings.", color=ORANGE, size=9)
        unsigned = {"Date": None, "Creator": None} if kind == "svg" else {"Software": None}
        figure.savefig(file, format=kind, dpi=150, metadata=unsigned)
        return file.getvalue()


def shown(name: str) -> str:
    """A name as typed, except for what cannot be printed, and the middle of a very long one."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 13]}…{name[-12:]}"


def numbers(values: Any) -> Floats:
    """Null becomes NaN, which is not drawn."""
    return np.array(values, np.float64)


def by_class(values: Mapping[str, Any]) -> Json:
    """A multinomial answer's values, with an entry for each feature and class."""
    flat: Json = {}
    for name, value in values.items():
        flat |= (
            {f"{name} → {label}": each for label, each in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    return flat


def model_title(answer: Json) -> str:
    method, family = answer["method"]["name"], answer["family"]["name"]
    acronym = {"lad_lasso": "LAD-lasso"}.get(
        method, method.upper() if len(method) <= 4 and method != "tree" else ""
    )
    title = acronym or method.replace("_", " ").capitalize()
    return title if family == "gaussian" else f"{title}, {family.replace('_', ' ')}"


def lambda_axis(axes: Axes, lambdas: Sequence[float]) -> Floats:
    """A log axis on which the penalty weakens to the right. Returns where each lambda stands on it."""
    x, label = numbers(lambdas), "λ, on a log scale"
    if not x.all():
        x[x == 0] = x[x > 0].min() / 10 if x.any() else 1.0
        label += f"; 0 is drawn at {x[-1]:.2g}"
    axes.set(xscale="log", xlabel=label, xlim=(x[0] * 1.1, x[-1] / 1.1))
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1,) if x[0] > 300 * x[-1] else (1, 2, 5)))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    return x


def counts_on_top(axes: Axes, x: Floats, counts: Sequence[int]) -> None:
    """The number of features, at points of the curve that are far enough apart to be read."""
    places = axes.transLimits.transform(axes.transScale.transform(np.column_stack([x, np.ones(len(x))])))[
        :, 0
    ]
    ticks: list[int] = []
    for at in reversed(range(len(x))):
        if np.isfinite(places[at]) and all(abs(places[at] - places[other]) > 0.09 for other in ticks):
            ticks.append(at)
    top = axes.secondary_xaxis("top")
    top.set_ticks(x[ticks].tolist(), [str(counts[at]) for at in ticks])
    top.set_xlabel("Features in the model")
    top.minorticks_off()


def bundle(axes: Axes, x: Floats, names: Sequence[str], curves: Floats, leading: Sequence[int]) -> None:
    """Many curves in grey, and the leading ones in colour, each named beside its end."""
    rest = np.delete(curves, list(leading), axis=0)
    lines = np.stack(np.broadcast_arrays(x, rest), axis=2)
    axes.add_collection(LineCollection(list(lines), colors=FAINT, linewidths=0.6, rasterized=len(rest) > 200))
    colours = {curve: COLOURS[rank % len(COLOURS)] for rank, curve in enumerate(leading)}
    for rank, curve in enumerate(leading):
        dashes = "-" if rank < len(COLOURS) else "--"
        axes.plot(x, curves[curve], dashes, color=colours[curve], linewidth=1.5, marker="o" * (len(x) < 3))
    axes.autoscale_view(scalex=False)
    low, high = axes.get_ylim()
    order = sorted(leading, key=lambda curve: curves[curve, -1])
    for curve, height in zip(order, _apart((curves[order, -1] - low) / (high - low), 0.058), strict=True):
        line = {
            "arrowstyle": "-",
            "color": colours[curve],
            "linewidth": 0.8,
            "relpos": (0, 0.5),
            "shrinkB": 0,
        }
        end, place = (x[-1], curves[curve, -1]), (1.05, height)
        axes.annotate(
            shown(names[curve]), end, place, textcoords="axes fraction", va="center", arrowprops=line
        )


def _apart(heights: Floats, gap: float) -> Floats:
    """Sorted heights between 0 and 1, moved so that none is within `gap` of another."""
    steps = gap * np.arange(len(heights))
    up, down = np.maximum.accumulate(heights - steps), np.minimum.accumulate((heights - steps)[::-1])[::-1]
    return np.clip((up + down) / 2, 0.02, 0.98 - gap * (len(heights) - 1)) + steps


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """A row for each name, the first on top."""
    axes.set_yticks(range(len(names)), list(map(shown, names)))
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=6)


def say(axes: Axes, message: str) -> None:
    """In place of a plot that has nothing to show."""
    axes.set_axis_off()
    axes.text(0.5, 0.5, message, ha="center", transform=axes.transAxes)
