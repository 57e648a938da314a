"""Saved models."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from app.routes.examples import examples_of
from app.routes.openapi import content
from app.routes.working import context_of, with_body
from app.schemas.encoding import to_json
from app.schemas.model import ModelDocument, SavedAnswer
from app.services.models import save_model
from app.storage.models import id_of

router = APIRouter(prefix="/v1/models", tags=["Models"])

_EXAMPLE = examples_of("predict")["lasso"]["value"]["model"]

ModelId = Annotated[
    str,
    Path(
        alias="id",
        description="The `model_id` that a fit with `save`, or `POST /v1/models`, answered with.",
        openapi_examples={"lasso": {"summary": "The example of POST /v1/models", "value": id_of(_EXAMPLE)}},
    ),
]


@router.post(
    "",
    status_code=201,
    summary="Store a model",
    responses={201: {"description": "It is stored.", "content": content(SavedAnswer)}},
    openapi_extra={"requestBody": {"required": True, "content": content(ModelDocument, example=_EXAMPLE)}},
)
async def add_model(request: Request) -> Response:
    """Stores a model document that was fitted earlier or elsewhere, as `save` would have."""
    answer = await with_body(request, lambda body: to_json(save_model(body, context_of(request))))
    return Response(answer, 201, media_type="application/json")


@router.get(
    "/{id}",
    summary="Fetch a saved model",
    responses={200: {"description": "The model document.", "content": content(ModelDocument)}},
)
def get_model(request: Request, model_id: ModelId) -> Response:
    """The document, as it was stored. For the example's id, run the example of `POST /v1/models` first."""
    return Response(context_of(request).models.read(model_id), media_type="application/json")


@router.delete("/{id}", status_code=204, summary="Delete a saved model")
def delete_model(request: Request, model_id: ModelId) -> None:
    """Copies of its document keep working."""
    context_of(request).models.delete(model_id)
