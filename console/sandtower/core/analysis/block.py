"""Reads a whole block, with the code embedded in it. Never raises, and takes bounded time."""

from functools import lru_cache
from itertools import islice

from sandtower.core.analysis.python import read_python, skim_python
from sandtower.core.analysis.shell import read_shell, skim_shell
from sandtower.core.analysis.usage import CodeUsage, Unreadable
from sandtower.core.spec import Language
from sandtower.core.text import has_hidden

# A syntax tree takes a few hundred times the memory of its source.
LONGEST_BLOCK = 100_000
_DEEPEST = 4
_MOST_HIDDEN = 1_000
# For each language: how to read it, and how to skim code that is too much to read.
_READERS = {"python": (read_python, skim_python), "sh": (read_shell, skim_shell)}


@lru_cache(maxsize=16)
def read_block(language: Language, code: str) -> CodeUsage:
    """The result is shared between callers, who must not change it."""
    usage = _read(language, code, depth=0)
    mark_hidden(code, usage)
    return usage


def mark_hidden(code: str, usage: CodeUsage) -> None:
    if has_hidden(code):
        lines = enumerate(code.split("\n"), 1)
        marked = (number for number, line in lines if has_hidden(line))
        usage.hints.update((number, "hidden") for number in islice(marked, _MOST_HIDDEN))


def read_embedded(usage: CodeUsage, last_line: int, depth: int = 0) -> None:
    """Add what the code inside the code uses."""
    for language, inner, line in usage.embedded:
        usage.absorb(_read(language, inner, depth + 1), line, last_line)


def _read(language: Language, code: str, depth: int) -> CodeUsage:
    usage = CodeUsage()
    read, skim = _READERS[language]
    if len(code) > LONGEST_BLOCK or depth > _DEEPEST:
        usage.problem = "it is too long" if len(code) > LONGEST_BLOCK else "it is nested too deeply"
        skim(code, usage)
        return usage
    try:
        read(code, usage)
    except Unreadable as problem:
        usage.problem = str(problem)
    read_embedded(usage, code.rstrip("\n").count("\n") + 1, depth)
    return usage
