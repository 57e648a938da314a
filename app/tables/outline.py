"""An object's members, found from its brackets and quotes alone.

msgspec checks every byte that it passes over, again at each level of nesting, and holds the interpreter's
lock throughout. In a long text, an array or object is therefore only checked by whatever goes on to read it.
"""

import re
from contextlib import suppress

import msgspec
import numpy as np

Json = msgspec.Raw | bytes | bytearray | memoryview

_CHUNK_BYTES = 1 << 18
_MOST_SPANS = 10_000  # Each takes as long as msgspec does over a few thousand bytes.
_NOT_JSON = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|Infinity', re.DOTALL)


def split[K](decoder: msgspec.json.Decoder[dict[K, msgspec.Raw]], raw: Json) -> dict[K, msgspec.Raw]:
    """What the decoder makes of an object. Of a long one it sees `[0]`, `[1]`, … for what is nested."""
    if len(raw) > _CHUNK_BYTES and (spans := _nested(text := memoryview(raw))):
        outline, done = bytearray(), 0
        for number, span in enumerate(spans):
            outline += bytes(text[done : span.start]) + b"[%d]" % number
            done = span.stop
        with suppress(msgspec.DecodeError):  # The whole text tells where.
            found = decoder.decode(outline + text[done:])
            nested = {key: own for key, value in found.items() if (own := bytes(value))[:1] == b"["}
            if len(nested) == len(spans):  # Nothing would read one that a repeated key hides.
                return found | {key: msgspec.Raw(text[spans[int(own[1:-1])]]) for key, own in nested.items()}
    return decoded(decoder, raw)


def decoded[T](decoder: msgspec.json.Decoder[T], raw: Json) -> T:
    """Python writes `NaN` and `Infinity`, which are not JSON. As 1e999 they parse, and are then refused with
    their place named."""
    try:
        return decoder.decode(raw)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        if b"NaN" not in (text := bytes(raw)) and b"Infinity" not in text:
            raise
    return decoder.decode(_NOT_JSON.sub(lambda found: found[1] or b"1e999", text))


def _nested(text: memoryview) -> list[slice]:
    """The arrays and objects one level down; none if they are many or unclosed, or a quote may be escaped."""
    codes, depth, in_string = np.frombuffer(text, np.uint8), 0, 0
    ends: list[int] = []
    for start in range(0, len(codes), _CHUNK_BYTES):
        chunk = codes[start : start + _CHUNK_BYTES]
        if not any(map(chunk.tobytes().__contains__, b'"[]{}')):
            continue
        quotes = start + np.flatnonzero(chunk == ord('"'))
        if (codes[quotes - 1] == ord("\\")).any():
            return []
        curled = chunk | (ord("{") - ord("["))  # Square brackets become curly ones.
        brackets = start + np.flatnonzero((curled == ord("{")) | (curled == ord("}")))
        brackets = brackets[np.searchsorted(quotes, brackets) % 2 == in_string]  # those outside strings
        opens = curled[brackets - start] == ord("{")
        depths = depth + np.cumsum(2 * opens - 1)
        ends += brackets[depths == 1 + opens].tolist()
        depth, in_string = depths[-1] if len(depths) else depth, (in_string + len(quotes)) % 2
        if len(ends) > 2 * _MOST_SPANS:
            return []
    if depth:
        return []
    return [slice(first, last + 1) for first, last in zip(ends[::2], ends[1::2], strict=True)]
