"""Plots of one fit's estimates, or of several side by side."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.plots.canvas import (
    BLUE,
    COLOURS,
    FAINT,
    GREY,
    MARKERS,
    ORANGE,
    Json,
    by_class,
    model_title,
    name_rows,
    numbers,
    say,
    shown,
)
from app.plots.curves import held_out_score

ROWS = 25  # the most features that are shown by name


def fit(figure: Figure, answer: Json) -> None:
    figure.suptitle(_fit_title(answer))
    tree = answer.get("importance") is not None
    values = answer["importance"] if tree else by_class(answer["standardized_coefficients"])
    used = sorted((name for name in values if values[name]), key=lambda name: -abs(values[name]))
    axes = _rows_figure(figure, used[:ROWS])
    if not used:
        return say(axes, "No feature is selected.")
    lengths = numbers([values[name] for name in used[:ROWS]])
    axes.barh(
        range(len(lengths)), lengths, 0.65, color=[BLUE if length > 0 else ORANGE for length in lengths]
    )
    largest = f"; the {ROWS} largest are shown" if len(used) > ROWS else ""
    axes.set_title(f"{len(used)} of {len(values)} are not zero{largest}")
    axes.set_xlabel("Share of the explained deviance" if tree else "Standardized coefficient")


def inference(figure: Figure, answer: Json) -> None:
    figure.suptitle(f"{model_title(answer)}: {100 * answer['level']:g}% intervals that allow for selection")
    estimates, lower, upper, p_values = (
        by_class(answer[key]) for key in ("estimates", "lower", "upper", "p_values")
    )
    tested = [name for name in estimates if p_values[name] is not None and name != "(Intercept)"]
    names = sorted(tested, key=p_values.__getitem__)[:ROWS]
    axes = _rows_figure(figure, names)
    if not names:
        return say(axes, "No feature was tested.")
    # Features have units of their own, so only this scale can hold them all.
    errors = by_class(answer["std_errors"])
    low, middle, high = (
        numbers([part[name] for name in names]) / [errors[name] for name in names]
        for part in (lower, estimates, upper)
    )
    significant = set(answer["significant"])
    colours = [
        BLUE if name in significant or name.rpartition(" → ")[0] in significant else GREY for name in names
    ]
    axes.hlines(range(len(names)), low, high, colors=colours)
    axes.scatter(middle, range(len(names)), 16, colours)
    right = axes.secondary_yaxis("right")
    right.set_ticks(
        range(len(names)), [f"{estimates[n]:.3g} ({lower[n]:.3g} to {upper[n]:.3g})" for n in names]
    )
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
    axes.set_xlabel("Estimate, in standard errors; on the right, in the data's units")
    smallest = f"The {ROWS} smallest p-values. " if len(tested) > ROWS else ""
    axes.set_title(f"{smallest}In blue: significant after allowing for all {len(tested)} tests")


def comparison(figure: Figure, answer: Json) -> None:
    figure.suptitle(f"Methods compared on the same {answer['folds']['count']} folds, each tuned inside them")
    methods = answer["methods"]
    fits = {
        at: by_class(each["fit"]["standardized_coefficients"])
        for at, each in enumerate(methods)
        if each["fit"]
    }
    sizes: dict[str, float] = {}
    for values in fits.values():
        sizes |= {name: max(abs(value), sizes.get(name, 0)) for name, value in values.items() if value}
    names = sorted(sizes, key=lambda name: -sizes[name])[:12]
    heights = [0.3 * len(methods) + 0.4, (0.14 + 0.07 * len(fits)) * len(names) + 0.4]
    figure.set_size_inches(8, sum(heights) + 1.8)
    scores, coefficients = figure.subplots(2, height_ratios=heights)

    counted = [
        f"{each['label']} ({'failed' if each['mean'] is None else each['n_selected']})" for each in methods
    ]
    name_rows(scores, counted)
    name_rows(coefficients, names)
    coefficients.axvline(0, color=GREY, linewidth=0.6)
    for row in range(0, len(names), 2):
        coefficients.axhspan(row - 0.5, row + 0.5, color="#F2F2F2", linewidth=0, zorder=0)
    for at, each in enumerate(methods):
        style: Json = {
            "color": COLOURS[at % len(COLOURS)],
            "marker": MARKERS[(at + at // len(COLOURS)) % len(MARKERS)],
        }
        if each["mean"] is not None:
            scores.errorbar(each["mean"], at, xerr=each["se"], **style)
        if fits.get(at):
            rows = np.arange(len(names)) + 0.8 * ((list(fits).index(at) + 0.5) / len(fits) - 0.5)
            coefficients.plot(
                numbers([fits[at].get(name) for name in names]), rows, linestyle="", markersize=4.5, **style
            )
    fitted = next(each["fit"] for each in methods if each["fit"])
    metric = held_out_score(answer["metric"], {**fitted, "method": {"name": ""}})
    null = "" if answer["null_score"] is None else f"; with no features, {answer['null_score']:.4g}"
    scores.set(
        xlabel=f"{metric} ± standard error{null}", title="Methods, with the number of features selected"
    )
    largest = f": the {len(names)} largest of {len(sizes)}" if len(sizes) > len(names) else ""
    coefficients.set_xlabel(f"Standardized coefficient{largest}")


def diagnostics(figure: Figure, answer: Json) -> None:
    figure.suptitle(f"{_fit_title(answer['fit'])}: diagnostics")
    figure.set_size_inches(9, 4.6)
    spectrum, inflation = figure.subplots(1, 2)
    factors, singular = answer.get("shrinkage_factors"), answer["singular_values"]
    if values := factors or singular:
        spectrum.plot(
            np.arange(len(values)) + 1, values, "o-", color=BLUE, markersize=4 if len(values) < 60 else 0
        )
        spectrum.set(xlabel="Principal direction, from the strongest", ylim=(0, 1.02 if factors else None))
        spectrum.set_ylabel("Shrinkage factor: the share that is kept" if factors else "Singular value")
        spectrum.xaxis.set_major_locator(MaxNLocator(integer=True))
        if factors:
            spectrum.set_title(f"Their sum is the effective degrees of freedom: {answer['effective_df']:.4g}")
    else:
        say(spectrum, "The design is too large to decompose.")
    vif = {name: value for name, value in (answer["vif"] or {}).items() if value is not None}
    if not (names := sorted(vif, key=lambda name: -vif[name])[:15]):
        return say(inflation, "Variance inflation is not defined\nfor these columns.")
    name_rows(inflation, names)
    inflation.barh(range(len(names)), [vif[name] for name in names], 0.65, color=BLUE)
    inflation.set_xlabel("Variance inflation factor")


def posterior(figure: Figure, answer: Json) -> None:
    figure.suptitle(
        f"Prior and posterior, for the {answer['prior'].capitalize()} prior at λ = {answer['lambda']:.4g}"
    )
    densities = answer["densities"]
    if not densities:
        return say(figure.subplots(), "No coefficient has a prior.")
    across = min(len(densities), 3)
    down = -(-len(densities) // across)
    figure.set_size_inches(8, 1 + 1.9 * down)
    for at, (name, density) in enumerate(densities.items()):
        axes, marginal = figure.add_subplot(down, across, at + 1), answer["coefficients"][name]
        x, height = numbers(density["x"]), numbers(density["posterior"])
        inside = (numbers(marginal["lower"]) <= x) & (x <= numbers(marginal["upper"]))
        axes.plot(x, numbers(density["prior"]), "--", color=GREY, label="Prior")
        axes.plot(x, height, color=BLUE, label="Posterior")
        axes.fill_between(
            x,
            height,
            where=inside.tolist(),
            color=FAINT,
            alpha=0.6,
            label=f"{100 * answer['level']:g}% interval",
        )
        axes.axvline(marginal["mode"], color=ORANGE, linewidth=1, label="Penalized fit")
        axes.set(title=shown(name), yticks=[], ylim=(0, None))
        axes.title.set_fontsize(9)
        axes.spines["left"].set_visible(False)
        axes.locator_params(axis="x", nbins=4)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)


def _fit_title(answer: Json) -> str:
    return model_title(answer) + (f" at λ = {answer['lambda']:.4g}" if answer["lambda"] else "")


def _rows_figure(figure: Figure, names: list[str]) -> Axes:
    figure.set_size_inches(8, 1.6 + 0.24 * len(names))
    axes = figure.subplots()
    if names:
        name_rows(axes, names)
        axes.axvline(0, color=GREY, linewidth=0.6)
    return axes
