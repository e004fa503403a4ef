"""Plain-word pointers at lines worth a second look. Advice only: the container is the boundary."""

from sandtower.core.analysis.block import read_block
from sandtower.core.analysis.usage import CarriedHint, CodeUsage, HintKind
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
    return _in_words(read_block(language, code))


def hints_of(request: Request) -> list[Hint]:
    """The hints for a request, in the order of the lines. Only code has any."""
    return _in_words(usage_of(request)) if request.language else []


def usage_of(request: Request) -> CodeUsage:
    """What a request's code uses. The caller must not change the result."""
    if request.usage:
        return request.usage.unpack()
    return read_block(request.language or "python", request.content)


def describe_carried(hint: CarriedHint) -> str:
    tie = "is used by" if hint.redefined else "comes from"
    return f"{hint.name} {tie} earlier code that {HINTS[hint.kind]}"


def _in_words(usage: CodeUsage) -> list[Hint]:
    texts = {(hint.line, hint.kind): describe_carried(hint) for hint in reversed(usage.carried)}
    texts |= {(line, kind): HINTS[kind] for line, kind in usage.hints}
    return [Hint(kind=kind, line=line, text=text) for (line, kind), text in sorted(texts.items())]
