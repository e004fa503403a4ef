"""The programs in `guest`, as the text that is sent to a pod."""

import functools
from importlib import resources

from sandtower.sandbox.backends.kubernetes import guest
from sandtower.sandbox.backends.kubernetes.guest.names import PORTER_PROGRAM, SPAWNER_PROGRAM
from sandtower.sandbox.runtime.programs import bundle, guest_sources

# Each program's modules: those of `sandbox.guest`, and then its own.
_MODULES = {
    "door": (("layout",), ("names", "mail", "door")),
    "porter": (
        ("layout", "proc"),
        ("names", "mail", "line", "errand", "broker", "spawner", "dispatch", "porter"),
    ),
    "code_side": (("layout", "proc"), ("names", "mail", "walls", "spawner", "code_side")),
    "survey": (("layout", "wire", "proc"), ("walls", "survey")),
    "reach": (("layout", "wire"), ("reach",)),
    "gauges": (("layout", "wire", "proc"), ("gauges",)),
    "archives": ((), ("archives",)),
}
# Read now, and not on the event loop when the first pod starts.
_SOURCES = {
    module: resources.files(guest).joinpath(f"{module}.py").read_text("utf-8")
    for _, own in _MODULES.values()
    for module in own
}


def program(name: str, *arguments: object) -> str:
    return f"{_bundle(name)}module.main(*{arguments!a})"


def door(caller: str) -> str:
    residents = {SPAWNER_PROGRAM: program("code_side"), PORTER_PROGRAM: program("porter")}
    return program("door", caller, residents)


@functools.cache
def _bundle(name: str) -> str:
    shared, own = _MODULES[name]
    sources = {f"{guest.__name__}.{module}": _SOURCES[module] for module in own}
    return bundle(guest_sources(*shared) | sources)
