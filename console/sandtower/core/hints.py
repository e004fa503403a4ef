"""Plain-word pointers at lines worth a second look. Advice only: the container is the boundary."""

from sandtower.core.analysis.block import read_block
from sandtower.core.analysis.usage import HintKind
from sandtower.core.model import Model
from sandtower.core.requests import Request
from sandtower.core.spec import Language

HINTS: dict[HintKind, str] = {
    "delete": "deletes files",
    "spawn": "starts processes",
    "network": "uses the network",
    "decode": "runs decoded or computed text",
    "hidden": "has hidden characters",
}


class Hint(Model):
    """Something that one line of a block does."""

    kind: HintKind
    line: int  # from 1
    text: str


def find_hints(language: Language, code: str) -> list[Hint]:
    """At most one hint of each kind for a line, in the order of the lines."""
    found = sorted(read_block(language, code).hints)
    return [Hint(kind=kind, line=line, text=HINTS[kind]) for line, kind in found]


def hints_of(request: Request) -> list[Hint]:
    """The hints for a request, in the order of the lines. Only code has any."""
    if request.language is None:
        return []
    return find_hints(request.language, request.content)
