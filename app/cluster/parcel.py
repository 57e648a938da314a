"""A step, packed for a worker, with its large arrays left out.

An array in memory is named by its content, so it travels once however many steps view it. One that
maps a stored file is named by the file's key, and never travels: the worker maps the file too.
Only the service's own objects are pickled, and only between its own processes.
"""

import hashlib
import io
import pickle
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from app.storage.layout import MappedFile, content_of
from app.storage.store import Store

Bytes = NDArray[np.uint8]

_SMALL_BYTES = 1 << 16


def pack(step: object, store: Store) -> tuple[bytes, dict[str, Bytes]]:
    """The parcel, and the arrays that it names."""
    packer = _Packer(file := io.BytesIO(), store)
    packer.dump(step)
    return file.getvalue(), dict(packer.arrays.values())


def unpack(parcel: bytes, arrays: Mapping[str, Bytes], store: Store) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> NDArray[Any]:
            name, writeable, shape, dtype, offset, strides = reference
            memory = arrays[name] if isinstance(name, str) else content_of(store.local(*name))
            view: NDArray[Any] = np.ndarray(shape, dtype, memory, offset, strides)
            view = np.require(view, requirements=["A", "W"] if writeable else ["A"])
            view.flags.writeable = writeable  # Kernels are compiled for these flags.
            return view

    return Unpacker(io.BytesIO(parcel)).load()


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, store: Store) -> None:
        super().__init__(file)
        self._store = store
        self.arrays: dict[int, tuple[str, Bytes]] = {}

    def persistent_id(self, value: object) -> object:
        if not isinstance(value, np.ndarray) or value.nbytes < _SMALL_BYTES or value.dtype.hasobject:
            return None
        owner = value
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if not owner.flags.forc:
            return None
        name: str | tuple[str, ...]
        if isinstance(file := owner.base, MappedFile):
            name = self._store.key_of(file.path)
            offset = value.ctypes.data - np.frombuffer(file, np.uint8).ctypes.data
        else:
            if id(owner) not in self.arrays:
                content = owner.ravel("K").view(np.uint8)
                self.arrays[id(owner)] = hashlib.sha256(content.data).hexdigest(), content
            name, offset = self.arrays[id(owner)][0], value.ctypes.data - owner.ctypes.data
        return name, value.flags.writeable, value.shape, value.dtype, offset, value.strides

    def reducer_override(self, value: Any) -> Any:
        """What an object has computed lazily is quicker to compute again than to send."""
        kind = type(value)
        known = {name for name in getattr(value, "__dict__", ()) if _is_cached(kind, name)}
        if not known:
            return super().reducer_override(value)
        return (
            object.__new__,
            (kind,),
            {name: each for name, each in vars(value).items() if name not in known},
        )


def _is_cached(kind: type, name: str) -> bool:
    return isinstance(getattr(kind, name, None), cached_property)
