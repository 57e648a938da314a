"""Answers as pictures. Each is drawn from the answer's JSON alone, so a finished job has one too."""

from importlib import import_module

import orjson

FORMATS = {"image/png": "png", "image/svg+xml": "svg"}

# By name, so that matplotlib is imported on the first plot and not at start-up.
PLOTS = {
    "path": "curves.path",
    "cv": "curves.cv",
    "select": "curves.selection",
    "bias-variance": "curves.bias_variance",
    "stability": "curves.stability",
    "fit": "estimates.fit",
    "compare": "estimates.comparison",
    "inference": "estimates.inference",
    "diagnostics": "estimates.diagnostics",
    "posterior": "estimates.posterior",
}


def draw(route: str, answer: bytes, media_type: str) -> bytes:
    from app.plots.canvas import render

    module, name = PLOTS[route].split(".")
    return render(
        getattr(import_module(f"app.plots.{module}"), name), orjson.loads(answer), FORMATS[media_type]
    )
