"""From a client's exception to a fault."""

import contextlib
import json
import re
import ssl
from collections.abc import Iterator
from typing import Any

import httpx2

from sandtower.models import quirks
from sandtower.models.address import Address
from sandtower.models.faults import LATER, Fault, FaultKind, NotAChat, StreamCut
from sandtower.models.headers import read_retry_after, seconds_until
from sandtower.models.quirks import Lesson, Meaning
from sandtower.models.secrets import Secrets

_CHECK_URL = "Check --base-url or OPENAI_BASE_URL, which usually ends in /v1."
_CHECK_PATH = f"Check --model, and --api if you gave it. {_CHECK_URL}"
_ANSWERED = "The endpoint answered HTTP {status}: {said}"
_FULL = "The conversation does not fit the context window of {model}: {said}"
_LARGER = "Resume with a larger window or model, or split the task."
_SLOWER = "Try again when the limit has lifted, or with a longer --model-patience."

# The kind, the code, the cause and the fix.
_FAULTS: dict[Meaning, tuple[FaultKind, str, str, str]] = {
    # The server's words are left out: they often quote a part of the key.
    Meaning.KEY_REFUSED: (
        "barred",
        "model_auth",
        "The endpoint refused the API key (HTTP {status})",
        "Set OPENAI_API_KEY to a valid key, then try again.",
    ),
    Meaning.FORBIDDEN: ("barred", "model_auth", _ANSWERED, "Check that the key may use the model."),
    Meaning.NO_CREDIT: (
        "barred",
        "model_quota",
        "The API key's quota is used up",
        "Add credit or use another key, then try again.",
    ),
    Meaning.RATE_LIMIT: ("limited", "model_rate_limit", _ANSWERED, _SLOWER),
    Meaning.OVER_TOKEN_RATE: (
        "full",
        "model_rate_limit",
        _ANSWERED,
        "One call is over the key's rate limit. Resume with another model, or a higher limit.",
    ),
    Meaning.TOO_MANY_AT_ONCE: ("crowded", "model_rate_limit", _ANSWERED, _SLOWER),
    Meaning.SHARED_WINDOW_FULL: ("crowded", "model_context", _FULL, _LARGER),
    Meaning.LOADING: ("limited", "model_server", _ANSWERED, LATER),
    Meaning.WINDOW_FULL: ("full", "model_context", _FULL, _LARGER),
    Meaning.FILTERED: (
        "final",
        "model_filter",
        "The provider's content filter refused the call: {said}",
        "Reword the task.",
    ),
    Meaning.BAD_SAMPLE: ("fluke", "model_request", _ANSWERED, "Resume, or try another model."),
    Meaning.NO_SUCH_MODEL: (
        "barred",
        "model_unknown",
        "The endpoint has no model {model}",
        "Check --model.",
    ),
    Meaning.WRONG_PATH: ("barred", "model_not_found", _ANSWERED, _CHECK_PATH),
    Meaning.SERVER_ERROR: ("down", "model_server", _ANSWERED, LATER),
    Meaning.BAD_REQUEST: ("final", "model_request", _ANSWERED, "Check the model's settings."),
}
_SMALLEST_WINDOW = 64


def classify(error: Exception, address: Address, secrets: Secrets) -> Fault:
    chain, where = list(_chain(error)), address.label
    status = getattr(error, "status_code", None)
    if isinstance(status, int):
        return _refusal(error, status, address.model, secrets)
    if isinstance(error, NotAChat):
        cause = f"No chat API answers at {where}"
        lessons = (Lesson.NO_RESPONSES,)
        return Fault(
            kind="barred", code="model_protocol", cause=cause, fix=_CHECK_URL, lessons=lessons
        )
    if distrust := next((e for e in chain if isinstance(e, ssl.SSLCertVerificationError)), None):
        cause = f"The certificate of {where} is not trusted (TLS error {distrust.verify_code})"
        fix = "Check the URL, or name its CA in SSL_CERT_FILE."
        return Fault(kind="barred", code="model_tls", cause=cause, fix=fix)
    if _any(chain, httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
        through = " through the proxy" if _any(chain, httpx2.ProxyError) else ""
        cause = f"Cannot connect to {where}{through}"
        fix = "Start the model's server, or check --base-url or OPENAI_BASE_URL."
        return Fault(kind="down", code="model_unreachable", cause=cause, fix=fix)
    if _any(chain, StreamCut, httpx2.TransportError, OSError):
        cause = "The model's reply was cut off"
        return Fault(kind="down", code="model_stream", cause=cause, fix=LATER)
    cause = secrets.line(f"The model client failed with {type(error).__name__}: {error}")
    return Fault(kind="final", code="model", cause=cause, fix="Check the model's settings.")


def _refusal(error: Exception, status: int, model: str, secrets: Secrets) -> Fault:
    body = _without_quotes(getattr(error, "body", None) or str(error))
    said = _words(body)
    whole = f"{said[:2000]} {json.dumps(body, default=str)[:6000]}"
    lessons, meaning = quirks.read_refusal(status, whole)
    kind, code, cause, fix = _FAULTS[meaning]
    if meaning == Meaning.WRONG_PATH:
        lessons = (*lessons, Lesson.NO_RESPONSES)
    headers = getattr(getattr(error, "response", None), "headers", {})
    retry_after = read_retry_after(headers)
    return Fault(
        kind=kind,
        code=code,
        cause=cause.format(status=status, said=secrets.line(said, 300), model=secrets.line(model)),
        fix=fix,
        retry_after=_stated_delay(whole) if retry_after is None else retry_after,
        window=_stated_window(whole) if kind == "full" else None,
        lessons=lessons,
    )


def _without_quotes(body: Any, depth: int = 10) -> Any:
    if not depth:
        return ""
    if isinstance(body, list):
        return [_without_quotes(item, depth - 1) for item in body]
    if isinstance(body, dict):
        inner = {key: _without_quotes(value, depth - 1) for key, value in body.items()}
        return inner | {key: "" for key in quirks.QUOTES if key in body}
    return body


def _words(body: Any) -> str:
    """The provider's own sentence, from within whatever lists, objects and JSON text wrap it."""
    for _ in range(10):
        if isinstance(body, str) and body.lstrip().startswith(("{", "[")):
            with contextlib.suppress(ValueError, RecursionError):
                body = json.loads(body)
        if isinstance(body, list) and body:
            body = body[0]
        elif isinstance(body, dict) and (inner := _inner(body)):
            body = inner
        else:
            break
    if isinstance(body, str) and body.lstrip().startswith("<"):  # a gateway's web page
        return re.sub(r"<(head|style|script)\b.*?</\1>|<[^<>]*>", " ", body[:8000], flags=re.DOTALL)
    return body if isinstance(body, str) else json.dumps(body, ensure_ascii=False, default=str)


def _inner(body: dict[str, Any]) -> Any:
    # A gateway's own message says less than the one that it passes on.
    metadata = body.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        return metadata["raw"]
    for key in ("message", "error", "detail", "msg"):
        if body.get(key):
            return body[key]
    return None


def _stated_delay(text: str) -> float | None:
    for pattern in quirks.DELAYS:
        if match := re.search(pattern, text, re.IGNORECASE):
            return seconds_until(match[1])
    return None


def _stated_window(text: str) -> int | None:
    plain = re.sub(r"(?<=\d),(?=\d{3})", "", text)
    for pattern in quirks.WINDOW_SIZES:
        match = re.search(pattern, plain, re.IGNORECASE)
        if match and len(match[1]) < 10 and int(match[1]) >= _SMALLEST_WINDOW:
            return int(match[1])
    return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _any(chain: list[BaseException], *kinds: type[BaseException]) -> bool:
    return any(isinstance(error, kinds) for error in chain)
