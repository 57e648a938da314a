"""JSON or a plot, by the `Accept` header."""

import re
from typing import Any

from fastapi import Request, Response

from app import plots
from app.errors import Halt
from solvers.types.watch import need_to_wait

JSON = "application/json"

IMAGES: dict[str, Any] = {each: {"schema": {"type": "string", "format": "binary"}} for each in plots.FORMATS}

_WEIGHT = re.compile(r";\s*q=(\d(?:\.\d*)?)")


def wanted_image(request: Request, route: str) -> str | None:
    """The type of image that the caller prefers to JSON, if any. Wildcards count for less than names."""
    accept = request.headers.get("accept", "").lower()
    if "image/" not in accept:
        return None
    ranks: dict[str, tuple[float, bool]] = {}
    for entry in accept.split(","):
        name, weight = entry.partition(";")[0].strip(), _WEIGHT.search(entry)
        media_type = {"*/*": JSON, "application/*": JSON, "image/*": "image/png"}.get(name, name)
        rank = (float(weight[1]) if weight else 1.0, "*" not in name)
        if (media_type == JSON or media_type in plots.FORMATS) and rank[0] > 0:
            ranks[media_type] = max(rank, ranks.get(media_type, rank))
    if route not in plots.PLOTS and JSON in ranks:
        return None
    if route not in plots.PLOTS:
        raise Halt(406, f"/v1/{route} has no plot. Accept {JSON}.")
    if not ranks:
        raise Halt(406, f"Accept {JSON}, or for a plot {' or '.join(plots.FORMATS)}.")
    best = max(ranks, key=ranks.__getitem__)
    return None if best == JSON else best


def answered(route: str, answer: bytes, image: str | None) -> Response:
    if image is None:
        return Response(answer, media_type=JSON)
    need_to_wait()
    return Response(plots.draw(route, answer, image), media_type=image, headers={"Vary": "Accept"})
