"""Why a model call failed, in one line, and what is to be done about it."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Api

FaultKind = Literal[
    "limited",  # the endpoint wants fewer calls in a while
    "crowded",  # it wants fewer calls at once
    "down",  # the endpoint seems to be failing
    "fluke",  # the endpoint is well, and the same call may succeed next time
    "full",  # the call must be made smaller
    "barred",  # no call to it can succeed until a person acts
    "final",  # this call cannot succeed
]


class Lesson(StrEnum):
    """A change to its requests that an endpoint has asked for. It is remembered for all tasks."""

    USE_RESPONSES = "it is called through the Responses API"
    NO_RESPONSES = "it has no Responses API, and is called through Chat Completions"
    NO_REASONING_WITH_TOOLS = "calls with tools go with reasoning_effort none"
    UNSTREAMED = "its replies are not streamed"
    NO_USAGE_OPTION = "it is not asked for usage"
    NO_SUMMARY = "it is not asked to summarise its reasoning"
    NO_ENCRYPTED_REASONING = "it is not asked for encrypted reasoning"
    RETURN_REASONING = "its reasoning goes back with every reply"
    NO_OPAQUE = "its own fields do not go back to it"
    SIGN_CALLS = "tool calls that another model made get a stand-in signature"
    MAX_COMPLETION_TOKENS = "max_tokens is sent as max_completion_tokens"


def api_of(lessons: frozenset[Lesson]) -> Api:
    switched = Lesson.USE_RESPONSES in lessons and Lesson.NO_RESPONSES not in lessons
    return "responses" if switched else "chat"


@dataclass(frozen=True)
class Fault:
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


LATER = "Try again when the endpoint is well."
CHECK_URL = "Check --base-url or OPENAI_BASE_URL, which usually ends in /v1."
_ANSWERED = "The endpoint answered HTTP {status}: {said}"
_FULL = "The conversation does not fit the context window of {model}: {said}"
_LARGER = "Resume with a larger window or model, or split the task."
_SLOWER = "Try again when the limit has lifted, or with a longer --model-patience."

# What a refusal can come to. `classify` fills in the braces.
KEY_REFUSED = Fault(
    "barred",
    "model_auth",
    "The endpoint refused the API key (HTTP {status})",  # its own words often quote the key
    "Set OPENAI_API_KEY to a valid key, then try again.",
)
FORBIDDEN = Fault("barred", "model_auth", _ANSWERED, "Check that the key may use the model.")
NO_CREDIT = Fault(
    "barred",
    "model_quota",
    "The API key's quota is used up",
    "Add credit or use another key, then try again.",
)
RATE_LIMIT = Fault("limited", "model_rate_limit", _ANSWERED, _SLOWER)
OVER_TOKEN_RATE = Fault(
    "full",
    "model_rate_limit",
    _ANSWERED,
    "One call is over the key's rate limit. Resume with another model, or a higher limit.",
)
TOO_MANY_AT_ONCE = Fault("crowded", "model_rate_limit", _ANSWERED, _SLOWER)
SHARED_WINDOW_FULL = Fault("crowded", "model_context", _FULL, _LARGER)  # by the calls in flight
LOADING = Fault("limited", "model_server", _ANSWERED, LATER)
WINDOW_FULL = Fault("full", "model_context", _FULL, _LARGER)
FILTERED = Fault(
    "final",
    "model_filter",
    "The provider's content filter refused the call: {said}",
    "Reword the task.",
)
BAD_SAMPLE = Fault("fluke", "model_request", _ANSWERED, "Resume, or try another model.")
NO_SUCH_MODEL = Fault(
    "barred", "model_unknown", "The endpoint has no model {model}", "Check --model."
)
WRONG_PATH = Fault(
    "barred",
    "model_not_found",
    _ANSWERED,
    f"Check --model, and --api if you gave it. {CHECK_URL}",
    lessons=(Lesson.NO_RESPONSES,),
)
SERVER_ERROR = Fault("down", "model_server", _ANSWERED, LATER)
BAD_REQUEST = Fault("final", "model_request", _ANSWERED, "Check the model's settings.")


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
