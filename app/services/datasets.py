"""From a request's body on disk to a stored dataset."""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header

from app.storage.converter import Converter
from app.storage.datasets import Datasets
from app.tables.files.options import ReadOptions
from app.tables.files.packed import unpacked
from solvers.types.errors import Refusal

_ONE_FIELD = "Send the form with the one field `file`. Options go in the query string."


def upload(
    body: Path,
    content_type: str,
    options: ReadOptions,
    max_bytes: int,
    converter: Converter,
    datasets: Datasets,
) -> str:
    """Stores the table in `body`, a file in a scratch folder, and gives its id."""
    media_type, parameters = parse_options_header(content_type)
    file = unpacked(body, max_bytes)
    if media_type == b"multipart/form-data":
        file = _form_file(file, parameters.get(b"boundary"))
    elif options.charset is None and b"charset" in parameters:
        options = options.model_copy(update={"charset": parameters[b"charset"].decode("latin-1")})
    return datasets.add(partial(converter.convert, file, options, max_bytes))


def page(datasets: Datasets, after: str, limit: int) -> dict[str, Any]:
    found = list(islice(datasets.outlines(after), limit + 1))
    return {"datasets": found[:limit], "next": found[limit - 1]["id"] if len(found) > limit else None}


def _form_file(body: Path, boundary: bytes | None) -> Path:
    target = body.with_name("form-file")

    def receive(part: Field | File) -> None:
        if part.field_name != b"file" or target.exists():
            raise Refusal(_ONE_FIELD)
        if isinstance(part, Field):
            target.write_bytes(part.value or b"")
            return
        if part.in_memory:
            part.flush_to_disk()
        part.close()
        Path(part.file_object.name).rename(target)

    try:
        config = {"UPLOAD_DIR": str(body.parent), "UPLOAD_DELETE_TMP": False}
        parser = FormParser("multipart/form-data", receive, receive, boundary=boundary, config=config)
        with body.open("rb") as opened:
            while chunk := opened.read(1 << 20):
                parser.write(chunk)
        parser.finalize()
    except FormParserError:
        raise Refusal(f"The body is not a well-formed multipart form. {_ONE_FIELD}") from None
    if not target.exists():
        raise Refusal(f"The form is empty or cut short. {_ONE_FIELD}")
    return target
