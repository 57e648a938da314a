"""A model as a file for other tools."""

from fastapi import APIRouter, Request, Response

from app.routes.examples import examples_of
from app.routes.openapi import content
from app.routes.working import context_of, with_body
from app.schemas.export import ExportRequest
from app.schemas.parsing import Body, parse
from app.services.export import run_export

router = APIRouter(tags=["Models"])

_MEDIA_TYPES = {"csv": "text/csv", "sql": "text/plain"}


@router.post(
    "/v1/export",
    summary="Export a model as CSV or SQL",
    response_class=Response,
    responses={
        200: {
            "description": "The file.",
            "content": {media_type: {"schema": {"type": "string"}} for media_type in _MEDIA_TYPES.values()},
        }
    },
    openapi_extra={
        "requestBody": {"required": True, "content": content(ExportRequest, examples=examples_of("export"))}
    },
)
async def export(request: Request) -> Response:
    """Writes a model document or a saved model at full precision: as a table of its coefficients, or as an
    expression for `SELECT ... FROM your_table` that gives what `/v1/predict` does."""

    def respond(body: Body) -> Response:
        asked = parse(body, ExportRequest)
        headers = {"Content-Disposition": f'attachment; filename="model.{asked.format}"'}
        return Response(run_export(asked, context_of(request)), 200, headers, _MEDIA_TYPES[asked.format])

    return await with_body(request, respond)
