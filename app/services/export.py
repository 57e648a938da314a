"""A model as a file."""

from app.schemas.export import ExportRequest
from app.services.context import Context
from app.services.labels import keys_of
from app.services.models import model_of
from solvers.export.dialects import DIALECTS
from solvers.export.sql import scoring_sql
from solvers.export.table import coefficient_csv


def run_export(request: ExportRequest, context: Context) -> bytes:
    document, model = model_of(request.model, context)
    labels = keys_of(document.classes)
    if request.format == "csv":
        text = coefficient_csv(model, labels, document.dates)
        # Excel needs the byte order mark to read UTF-8. Simpler readers trip on it, so ASCII goes without.
        return text.encode("utf-8" if text.isascii() else "utf-8-sig")
    sql = DIALECTS[request.dialect](document.fills, frozenset(document.dates))
    offset = (document.offset.column or "offset") if document.offset else None
    exposure = (document.exposure.column or "exposure") if document.exposure else None
    return scoring_sql(model, sql, labels, offset, exposure, request.scale).encode()
