"""Upload a file once, and use it by its id."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi import Path as InPath
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from app.routes.openapi import content
from app.routes.working import context_of, in_pool, is_gzipped, received
from app.schemas.datasets import Dataset, DatasetList, DatasetRequest
from app.services import datasets as service
from app.tables.files.options import ReadOptions
from app.work.pool import RequestTask

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

# Six cars from R's `mtcars` (Motor Trend, 1974).
EXAMPLE = (
    "mpg,wt,hp\n21.0,2.62,110\n22.8,2.32,93\n21.4,3.215,110\n18.7,3.44,175\n18.1,3.46,105\n14.3,3.57,245\n"
)
EXAMPLE_ID = "ff45418bace784d8d3f7ddccbe7753f1"

_FILE = {
    "type": "string",
    "format": "binary",
    "description": "CSV, TSV, xlsx, Parquet or Arrow; may be gzipped.",
}
_SPARSE = {"X": {"shape": [3, 2], "rows": [0, 2], "cols": [0, 1], "values": [1.5, 2]}, "y": [3, 0, 4]}
_BODY = {
    "required": True,
    "content": {
        "text/csv": {"schema": {"type": "string", "description": "The table as text."}, "example": EXAMPLE},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
        },
        "application/octet-stream": {"schema": _FILE},
        **content(DatasetRequest, example={"data": _SPARSE}),
    },
}

DatasetId = Annotated[
    str,
    InPath(
        alias="id",
        description="The `id` that the upload answered with.",
        openapi_examples={"cars": {"summary": "The upload's example", "value": EXAMPLE_ID}},
    ),
]


@router.post(
    "",
    status_code=201,
    response_model=Dataset,
    summary="Upload a table",
    openapi_extra={"requestBody": _BODY},
)
async def upload_dataset(request: Request, options: Annotated[ReadOptions, Query()]) -> Response:
    """Takes CSV, TSV, xlsx, Parquet or Arrow, as the body or as the form field `file`, gzipped or not.
    Or JSON with a `data` field in any inline form, which is the way to store a sparse matrix.

    To pick a file here, choose `multipart/form-data` as the request body. Most files need no option:
    where one is ambiguous, the refusal names the cell and the option that settles it.
    """
    state, datasets = request.app.state, context_of(request).datasets
    limit = state.settings.max_upload_bytes

    def store(body: Path) -> Response:
        content_type = request.headers.get("content-type", "")
        dataset_id = service.upload(body, content_type, options, state.settings, state.converter, datasets)
        response = _answer(datasets.describe(dataset_id), 201)
        response.headers["Location"] = f"{request.url.path}/{dataset_id}"
        return response

    async with contextmanager_in_threadpool(datasets.store.scratch()) as folder:
        await _receive(request, folder / "body", limit)
        size = (folder / "body").stat().st_size
        return await in_pool(request, RequestTask(state.pool), lambda: store(folder / "body"), size)


@router.get("", response_model=DatasetList, summary="List the datasets")
def list_datasets(
    request: Request,
    after: Annotated[str, Query(description="Start after this id: the last page's `next`.")] = "",
    limit: Annotated[int, Query(ge=1, le=1000, description="The most datasets on a page.")] = 100,
) -> Response:
    """Each stored dataset's id and size, a page at a time."""
    return _answer(service.page(context_of(request).datasets, after, limit))


@router.get("/{id}", response_model=Dataset, summary="Describe a dataset")
def get_dataset(request: Request, dataset_id: DatasetId) -> Response:
    """What the upload answered with. For the example's id, run the upload's example first."""
    return _answer(context_of(request).datasets.describe(dataset_id))


@router.delete("/{id}", status_code=204, summary="Delete a dataset")
def delete_dataset(request: Request, dataset_id: DatasetId) -> None:
    """Fits that are already running on it finish, and models fitted on it keep working."""
    context_of(request).datasets.delete(dataset_id)


async def _receive(request: Request, file: Path, limit: int) -> None:
    is_gzipped(request)  # The file's own first bytes will tell, but other encodings are refused.
    with file.open("wb") as opened:
        async for chunk in received(request, limit, "SHRINKD_MAX_UPLOAD_BYTES"):
            await run_in_threadpool(opened.write, chunk)


def _answer(fields: dict[str, Any], status: int = 200) -> Response:
    return Response(msgspec.json.encode({**fields, "warnings": []}), status, media_type="application/json")
