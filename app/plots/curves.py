"""Plots along lambda, or along a model's size."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.plots.canvas import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    METRICS,
    ORANGE,
    Json,
    bundle,
    by_class,
    counts_on_top,
    lambda_axis,
    model_title,
    numbers,
    say,
)

NAMED = 10  # curves that get a colour and a label

_CRITERIA = {"aic": "AIC", "bic": "BIC", "cp": "Mallows's Cp", "adj_r_squared": "Adjusted R²"}


def path(figure: Figure, answer: Json) -> None:
    figure.suptitle(f"{model_title(answer)}: the regularization path")
    series = by_class(answer["coefficients"])
    if not series:  # A tree has no coefficients, and a model with no features has none that move.
        axes = figure.subplots()
        x = lambda_axis(axes, answer["lambdas"])
        axes.plot(x, numbers(answer["deviance_explained"]), color=BLUE, marker=".")
        axes.set_ylabel("Share of the deviance explained")
        return counts_on_top(axes, x, answer["n_selected"])
    scales = [
        answer["scales"][name] for name, each in answer["coefficients"].items() for _ in by_class({"": each})
    ]
    curves = numbers(list(series.values())) * numbers(scales)[:, None]
    leading = np.argsort(-np.abs(curves).max(axis=1))[:NAMED].tolist()

    figure.set_size_inches(8, 8.5)
    by_lambda, by_norm = figure.subplots(2)
    ratios = numbers(answer["norm_ratio"])
    by_norm.set_xlabel("Norm of the coefficients, over that of the unpenalized fit")
    if np.isnan(ratios).any():
        ridge = answer["method"]["name"] == "ridge" or answer["method"].get("l1_ratio") == 0
        ratios = np.linalg.norm(curves, 2 if ridge else 1, axis=0)
        ratios /= ratios.max()
        by_norm.set_xlabel("Norm of the coefficients, over the path's largest (no unpenalized fit is unique)")
    by_norm.set_xlim(-0.01 * ratios.max(), 1.01 * ratios.max())
    for axes, x in ((by_lambda, lambda_axis(by_lambda, answer["lambdas"])), (by_norm, ratios)):
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.set_ylabel("Standardized coefficient")
        bundle(axes, x, list(series), curves, leading)
        counts_on_top(axes, x, answer["n_selected"])


def cv(figure: Figure, answer: Json) -> None:
    figure.suptitle(f"{model_title(answer['fit'])}: cross-validation on {answer['folds']['count']} folds")
    axes, mean, se = figure.subplots(), numbers(answer["mean"]), numbers(answer["se"])
    x = lambda_axis(axes, answer["lambdas"])
    axes.errorbar(x, mean, se, fmt="o", markersize=3, color=BLUE, ecolor=FAINT, label="Mean ± standard error")
    for name, colour, dashes in (("lambda_1se", GREEN, "--"), ("lambda_min", ORANGE, "-.")):
        place = x[answer["lambdas"].index(answer[name])]
        axes.axvline(
            place, color=colour, linestyle=dashes, linewidth=1.2, label=f"{name} = {answer[name]:.4g}"
        )
    null = _null_score(axes, answer)
    # One wild score at a tiny lambda would flatten all the others.
    if answer["metric"] != "auc" and np.nanmax(mean) > 3 * (worst := max(null, np.nanmin(mean + se))) > 0:
        axes.set_ylim(0, 3 * worst)
    axes.set_ylabel(held_out_score(answer["metric"], answer["fit"]))
    counts_on_top(axes, x, answer["n_selected"])
    figure.legend(loc="outside lower center", ncols=4, columnspacing=1.2)


def held_out_score(metric: str, fit: Json) -> str:
    if metric == "deviance" and fit["method"]["name"] == "lad_lasso":
        return "Held-out loss"
    squares = metric == "deviance" and fit["family"]["name"] == "gaussian"
    return "Held-out " + ("mean squared error" if squares else METRICS[metric])


def _null_score(axes: Axes, answer: Json) -> float:
    if answer.get("null_score") is None:
        return 0.0
    axes.axhline(answer["null_score"], color=GREY, linestyle=":", linewidth=1, label="No features")
    return float(answer["null_score"])


def selection(figure: Figure, answer: Json) -> None:
    figure.suptitle(f"{answer['search'].replace('_', ' ').capitalize()} selection")
    axes, steps, criterion = figure.subplots(), answer["steps"], answer["criterion"]
    if not steps:
        return say(axes, "There are no terms to choose from.")
    label = held_out_score(answer["metric"], answer["fit"]) if criterion == "cv" else _CRITERIA.get(criterion)
    sizes = [len(step["selected"]) for step in steps]
    scores = numbers([step["score" if label else "deviance"] for step in steps])
    errors = numbers([step.get("se") for step in steps]) if criterion == "cv" else None
    axes.errorbar(
        sizes,
        scores,
        errors,
        fmt="o-",
        markersize=4,
        linewidth=1,
        color=BLUE,
        ecolor=FAINT,
        label="Each step",
    )
    chosen = answer["chosen_step"]
    height = numbers(answer["score"]) if chosen is None else scores[chosen]
    count = len(answer["selected"])
    axes.plot(
        count, height, "o", markersize=12, fillstyle="none", color=ORANGE, label=f"Chosen: {count} terms"
    )
    _null_score(axes, answer)
    axes.set(xlabel="Terms in the model", ylabel=label or "Deviance")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=3)


def bias_variance(figure: Figure, answer: Json) -> None:
    source = "exact" if answer["exact"] else f"from {answer['simulations']} simulations"
    figure.suptitle(f"{model_title(answer)}: bias and variance, {source}")
    axes = figure.subplots()
    x, error = lambda_axis(axes, answer["lambdas"]), numbers(answer["test_error"])
    axes.plot(x, error, color="black", linewidth=2, marker="o" * (len(x) < 3), label="Test error")
    if answer["se"] is not None:
        axes.fill_between(x, error - numbers(answer["se"]), error + numbers(answer["se"]), color=FAINT)
    axes.plot(x, numbers(answer["bias_squared"]), "--", color=BLUE, marker="s" * (len(x) < 3), label="Bias²")
    axes.plot(x, numbers(answer["variance"]), "-.", color=ORANGE, marker="D" * (len(x) < 3), label="Variance")
    axes.axhline(answer["noise"], color=GREY, linestyle=":", linewidth=1, label="Noise")
    if (best := answer["best_lambda"]) is not None:
        at = answer["lambdas"].index(best)
        axes.plot(x[at], error[at], "X", markersize=9, color=GREEN, label=f"Least error, at λ = {best:.4g}")
        # The trade-off lies near the minimum, which the null model's bias would dwarf.
        axes.set_ylim(0, min(1.05 * np.nanmax(error), 4 * error[at]) or 1)
    axes.set_ylabel("Error")
    figure.legend(loc="outside lower center", ncols=5)


def stability(figure: Figure, answer: Json) -> None:
    figure.suptitle(f"{model_title(answer)}: selection frequencies over {answer['subsamples']} subsamples")
    axes, paths = figure.subplots(), answer["paths"]
    if not paths:
        return say(axes, "No subsample selected any feature.")
    bound = f"at most {answer['false_selections']['value']:.2g} of them are expected to be false"
    axes.set_title(f"Stable features, at or above the dashed line: {len(answer['stable'])}; {bound}")
    axes.axhline(answer["threshold"], color=GREY, linestyle="--", linewidth=1)
    axes.set(ylim=(-0.02, 1.02), ylabel="Share of subsamples that selected it")
    x = lambda_axis(axes, answer["lambdas"])
    bundle(axes, x, list(paths), numbers(list(paths.values())), range(min(len(paths), NAMED)))
