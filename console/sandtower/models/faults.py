"""Why a model call failed, in one line, and what is to be done about it."""

import re
from typing import Literal

from sandtower.core.errors import SandtowerError
from sandtower.core.model import Model
from sandtower.models.quirks import Lesson

FaultKind = Literal[
    "limited",  # the endpoint wants fewer calls in a while
    "crowded",  # it wants fewer calls at once
    "down",  # the endpoint seems to be failing
    "fluke",  # the endpoint is well, and the same call may succeed next time
    "full",  # the call must be made smaller
    "barred",  # no call to it can succeed until a person acts
    "final",  # this call cannot succeed
]

LATER = "Try again when the endpoint is well."


class Fault(Model):
    """A failed try. `kind` decides what happens next; `cause` and `fix` are for a person."""

    kind: FaultKind
    code: str  # the failed task's `error_code`
    cause: str
    fix: str
    retry_after: float | None = None
    window: int | None = None  # the most tokens that a call may hold, if the endpoint said so
    lessons: tuple[Lesson, ...] = ()  # changes to the request that it may be asking for

    def error(self, remark: str = "") -> SandtowerError:
        aside = f" ({remark})" if remark else ""
        return SandtowerError(f"{self.cause.rstrip('.')}{aside}. {self.fix}", self.code)


def refusal(words: str) -> SandtowerError:
    said = f": {words.rstrip('.')}" if words else ""
    return SandtowerError(f"The model refused{said}. Reword the task.", "model_refusal")


class BadResponse(Exception):
    """An error that came with HTTP 200. It has the attributes of the SDK's own errors."""

    def __init__(self, body: object) -> None:
        self.body = body
        code = str(body.get("code") if isinstance(body, dict) else None)
        self.status_code = int(code) if re.fullmatch("[45][0-9][0-9]", code) else 200


class StreamCut(Exception):
    """The reply stopped before its end."""


class NotAChat(Exception):
    """The server answered, but not in the API that it was called in."""
