"""Files of a task that have been downloaded, for threads to read."""

import asyncio
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence

from sandtower.client.files import TaskFiles
from sandtower.core.errors import SandtowerError
from sandtower.core.units import MIB
from sandtower.workspace.manifest import Entry

_KEPT_IN_MEMORY = 32 * MIB


class Spool:
    """Holds each content once, in memory or past a bound in a file that has no name."""

    def __init__(self, source: TaskFiles) -> None:
        self._source = source
        self._file = tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY)  # noqa: SIM115
        self._offsets: dict[str, int] = {}
        self._end = 0
        self._lock = threading.Lock()
        self._fetching = asyncio.Lock()

    async def fetch(self, entries: Iterable[Entry]) -> None:
        """They may be of any snapshot that is held."""
        files = {e.content: e for e in entries if e.kind == "file"}
        async with self._fetching:
            if missing := [file for name, file in files.items() if name not in self._offsets]:
                await self._source.receive(missing, lambda chunks: self._keep(missing, chunks))

    def read(self, entry: Entry) -> bytes:
        with self._lock:
            self._file.seek(self._offsets[entry.content])
            return self._file.read(entry.size)

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def _keep(self, files: Sequence[Entry], chunks: Callable[[Entry], Iterable[bytes]]) -> None:
        try:
            for file in files:
                self._offsets[file.content] = self._append(chunks(file))
        except OSError as error:
            raise SandtowerError(
                f"Cannot keep the changed files in {tempfile.gettempdir()}: {error.strerror}. "
                "Free some space there, or set TMPDIR.",
                "host_disk",
            ) from error

    def _append(self, chunks: Iterable[bytes]) -> int:
        start = position = self._end
        for chunk in chunks:
            with self._lock:
                self._file.seek(position)
                position += self._file.write(chunk)
        self._end = position
        return start
