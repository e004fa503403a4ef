"""How a block ended, in a word or two."""

from sandtower.core.blocks import Outcome

# The outcomes that an exit status does not tell.
_WORDS: dict[Outcome, str] = {
    "timeout": "timed out",
    "oom": "out of memory",
    "pids": "process limit",
    "disk": "disk full",
    "denied": "denied",
    "interrupted": "interrupted",
}


def name_outcome(outcome: Outcome, exit_code: int | None) -> str:
    return _WORDS.get(outcome, f"exit {exit_code}")
