"""From a request's body on disk to a stored dataset."""

import re
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header

from app.schemas.datasets import DatasetRequest
from app.schemas.parsing import parse
from app.settings import Settings
from app.storage.converter import Converter
from app.storage.datasets import Datasets
from app.storage.layout import write_source
from app.tables.files.options import ReadOptions
from app.tables.files.packed import unpacked
from app.tables.inline import read_data
from app.tables.source import Source
from solvers.types.errors import Refusal, TooLarge, quoted
from solvers.types.watch import need_memory

_ONE_FIELD = "Send the form with the one field `file`. Options go in the query string."
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*["}]')


def upload(
    body: Path,
    content_type: str,
    options: ReadOptions,
    settings: Settings,
    converter: Converter,
    datasets: Datasets,
) -> str:
    """Stores the table in `body`, a file in a scratch folder, and gives its id."""
    media_type, parameters = parse_options_header(content_type)
    file = unpacked(body, settings.max_upload_bytes)
    if media_type == b"multipart/form-data":
        file = _form_file(file, parameters.get(b"boundary"))
    with file.open("rb") as opened:
        if _JSON_OBJECT.match(opened.read(256)):
            return datasets.add(partial(write_source, _inline(file, options, settings.max_body_bytes)))
    if options.charset is None and b"charset" in parameters and media_type != b"multipart/form-data":
        options = options.model_copy(update={"charset": parameters[b"charset"].decode("latin-1")})
    return datasets.add(partial(converter.convert, file, options, settings.max_upload_bytes))


def page(datasets: Datasets, after: str, limit: int) -> dict[str, Any]:
    found = list(islice(datasets.outlines(after), limit + 1))
    return {"datasets": found[:limit], "next": found[limit - 1]["id"] if len(found) > limit else None}


def _inline(file: Path, options: ReadOptions, limit: int) -> Source:
    """JSON is held whole, so it has the limit of any other request."""
    if given := list(options.model_dump(exclude_defaults=True)):
        raise Refusal(f'Leave out {quoted(given)}: options are for files. JSON takes `"totals"` in `data`.')
    if (size := file.stat().st_size) > limit:
        raise TooLarge(f"A JSON body is over the limit of {limit:,} bytes (SHRINKD_MAX_BODY_BYTES).")
    need_memory(size, "the body")
    source = read_data(parse(file.read_bytes(), DatasetRequest).data, None)
    source.require_no_totals()
    return source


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
