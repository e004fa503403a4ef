"""The real supervisor, over an in-memory back end that has room for a whole fleet."""

from sandtower.core.units import GIB
from sandtower.supervisor.__main__ import main
from tests.support.memory.backend import MemoryBackend, installed

if __name__ == "__main__":
    backend = MemoryBackend()
    backend.info = backend.info.model_copy(update={"cpus": 1024, "memory": 4096 * GIB})
    backend.busy_period, backend.idle_period = 1.0, 3.0  # as the real keeper has them
    with installed(backend):
        main()
