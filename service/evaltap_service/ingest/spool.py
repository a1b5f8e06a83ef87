"""Text that waits in a nameless temporary file, since it may not fit in memory."""

import os
import tempfile
from functools import cached_property
from typing import IO

from evaltap_service.model.errors import Unavailable

Place = int
"""An offset and a length in one number, as there may be millions."""

_LENGTHS = 2**32
_BUFFER_BYTES = 256 * 1024


class Spool:
    def __init__(self) -> None:
        self._size = 0

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(buffering=_BUFFER_BYTES)

    def put(self, body: bytes) -> Place:
        try:
            self._file.write(body)
        except OSError as error:
            raise _no_room(error) from error
        offset, self._size = self._size, self._size + len(body)
        return offset * _LENGTHS + len(body)

    def get(self, place: Place) -> bytes:
        try:
            self._file.flush()
        except OSError as error:
            raise _no_room(error) from error
        offset, length = divmod(place, _LENGTHS)
        return os.pread(self._file.fileno(), length, offset)


def _no_room(error: OSError) -> Unavailable:
    return Unavailable(
        f"cannot hold the text of turns in a temporary file: {error.strerror}; "
        "set TMPDIR to a folder with room"
    )
