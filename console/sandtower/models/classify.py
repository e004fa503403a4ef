"""From a client's exception to a fault."""

import contextlib
import json
import re
import ssl
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import httpx2

from sandtower.models import quirks
from sandtower.models.address import Address
from sandtower.models.faults import CHECK_URL, LATER, Fault, Lesson, NotAChat, StreamCut
from sandtower.models.headers import read_retry_after, seconds_until
from sandtower.models.secrets import Secrets

_SMALLEST_WINDOW = 64


def classify(error: Exception, address: Address, secrets: Secrets) -> Fault:
    chain, where = list(_chain(error)), address.label
    status = getattr(error, "status_code", None)
    if isinstance(status, int):
        return _refusal(error, status, address.model, secrets)
    if isinstance(error, NotAChat):
        cause = f"No chat API answers at {where}"
        return Fault("barred", "model_protocol", cause, CHECK_URL, lessons=(Lesson.NO_RESPONSES,))
    if distrust := next((e for e in chain if isinstance(e, ssl.SSLCertVerificationError)), None):
        cause = f"The certificate of {where} is not trusted (TLS error {distrust.verify_code})"
        fix = "Check the URL, or name its CA in SSL_CERT_FILE."
        return Fault("barred", "model_tls", cause, fix)
    if _any(chain, httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
        through = " through the proxy" if _any(chain, httpx2.ProxyError) else ""
        cause = f"Cannot connect to {where}{through}"
        fix = "Start the model's server, or check --base-url or OPENAI_BASE_URL."
        return Fault("down", "model_unreachable", cause, fix)
    if _any(chain, StreamCut, httpx2.TransportError, OSError):
        return Fault("down", "model_stream", "The model's reply was cut off", LATER)
    cause = secrets.line(f"The model client failed with {type(error).__name__}: {error}")
    return Fault("final", "model", cause, "Check the model's settings.")


def _refusal(error: Exception, status: int, model: str, secrets: Secrets) -> Fault:
    body = _without_quotes(getattr(error, "body", None) or str(error))
    said = _words(body)
    whole = f"{said[:2000]} {json.dumps(body, default=str)[:6000]}"
    lessons, fault = quirks.read_refusal(status, whole)
    headers = getattr(getattr(error, "response", None), "headers", {})
    retry_after = read_retry_after(headers)
    blanks = {"status": status, "said": secrets.line(said, 300), "model": secrets.line(model)}
    return replace(
        fault,
        cause=fault.cause.format(**blanks),
        retry_after=_stated_delay(whole) if retry_after is None else retry_after,
        window=_stated_window(whole) if fault.kind == "full" else None,
        lessons=(*lessons, *fault.lessons),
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
