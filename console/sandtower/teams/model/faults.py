"""Why a model call failed, in one line, and whether to try it again."""

import contextlib
import email.utils
import math
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx2

from sandtower.core.errors import SandtowerError
from sandtower.teams.secrets import Secrets

_CONTEXT = re.compile(
    r"context[ _](length|window|size)|maximum context|(prompt|input) is too long"
    r"|exceeds the maximum number of tokens|maximum model length",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"insufficient[ _](quota|credits|balance)|exceeded your current quota|credit balance"
    r"|billing[ _]hard[ _]limit",
    re.IGNORECASE,
)
_KEY = re.compile(r"(invalid|incorrect)[ _]api[ _]key|api key not valid", re.IGNORECASE)
_NO_MODEL = re.compile(
    r"model_not_found|DeploymentNotFound|(unknown|invalid|no such|not a valid) model"
    r"|model.{0,200}(not found|does not exist)",
    re.IGNORECASE,
)


class BadResponse(Exception):
    """An error that came with HTTP 200. It has the attributes of the SDK's own errors."""

    def __init__(self, body: object) -> None:
        self.body = body
        code = body.get("code") if isinstance(body, dict) else None
        self.status_code = int(str(code)) if re.fullmatch(r"[45]\d\d", str(code)) else 200


class StreamCut(Exception):
    """The reply stopped before its end."""


class NotAChat(Exception):
    """The server answered, but not in the chat protocol."""


@dataclass(frozen=True)
class Fault:
    code: str
    cause: str
    fix: str
    passing: bool = False
    retry_after: float | None = None

    def error(self, attempts: int = 1) -> SandtowerError:
        tried = f" ({attempts} attempts)" if attempts > 1 else ""
        return SandtowerError(f"{self.cause.rstrip('.')}{tried}. {self.fix}", self.code)


_LATER = "Resume the task when the endpoint is well again."
_CHECK_URL = "Check --base-url or OPENAI_BASE_URL, which usually ends in /v1."


def classify(error: Exception, model: str, endpoint: str, secrets: Secrets) -> Fault:
    """`endpoint` is how the endpoint may be named in the journal."""
    chain = list(_chain(error))
    status = getattr(error, "status_code", None)
    if isinstance(status, int):
        return _refusal(error, status, model, secrets)
    if isinstance(error, NotAChat):
        return Fault("model_protocol", f"No chat API answers at {endpoint}", _CHECK_URL)
    if distrust := next((e for e in chain if isinstance(e, ssl.SSLCertVerificationError)), None):
        cause = f"The certificate of {endpoint} is not trusted (TLS error {distrust.verify_code})"
        return Fault("model_tls", cause, "Check the URL, or name its CA in SSL_CERT_FILE.")
    if _any(chain, httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
        through = " through the proxy" if _any(chain, httpx2.ProxyError) else ""
        fix = "Start the model's server, or check --base-url or OPENAI_BASE_URL."
        return Fault("model_unreachable", f"Cannot connect to {endpoint}{through}", fix, True)
    if _any(chain, StreamCut, httpx2.TransportError, OSError):
        return Fault("model_stream", "The model's reply was cut off", _LATER, True)
    cause = secrets.line(f"The model client failed with {type(error).__name__}: {error}")
    return Fault("model", cause, "Check the model's settings.")


def _refusal(error: Exception, status: int, model: str, secrets: Secrets) -> Fault:
    body = getattr(error, "body", None) or str(error)
    whole, said = str(body)[:4000], secrets.line(_message(body), 160)
    if status == 401 or _KEY.search(whole):
        # The server's words are left out: they often quote a part of the key.
        cause = f"The endpoint refused the API key (HTTP {status})"
        return Fault("model_auth", cause, "Set OPENAI_API_KEY to a valid key, then resume.")
    if status == 402 or _QUOTA.search(whole):
        cause = "The API key's quota is used up"
        return Fault("model_quota", cause, "Add credit or use another key, then resume.")
    if status == 413 or (status != 429 and _CONTEXT.search(whole)):
        cause = f"The conversation does not fit the context window of {model}: {said}"
        fix = "Resume with a larger window or model, or split the task."
        return Fault("model_context", cause, fix)
    if status != 429 and _NO_MODEL.search(whole):
        return Fault("model_unknown", f"The endpoint has no model {model}", "Check --model.")
    cause = f"The endpoint answered HTTP {status}: {said}"
    if status == 403:
        return Fault("model_auth", cause, "Check that the API key may use this model.")
    if status in (404, 405) or 300 <= status < 400:
        return Fault("model_not_found", cause, f"Check --model. {_CHECK_URL}")
    if status in (200, 408, 409, 429) or status >= 500:
        headers = getattr(getattr(error, "response", None), "headers", {})
        code = "model_rate_limit" if status == 429 else "model_server"
        return Fault(code, cause, _LATER, True, _retry_after(headers))
    return Fault("model_request", cause, "Check the model's settings.")


def _message(body: Any) -> str:
    while isinstance(body, dict) and (
        inner := body.get("message") or body.get("error") or body.get("detail")
    ):
        body = inner
    return str(body)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * scale):
                return max(seconds, 0)
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return max(email.utils.mktime_tz(date) - time.time(), 0) if date else None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _any(chain: list[BaseException], *kinds: type[BaseException]) -> bool:
    return any(isinstance(error, kinds) for error in chain)
