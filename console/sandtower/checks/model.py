"""The doctor's look at the model's settings."""

from urllib.parse import urlsplit

from sandtower.core.errors import SandtowerError
from sandtower.core.findings import Finding, from_error, ok, warn
from sandtower.core.spec import Credentials, TaskSpec
from sandtower.core.text import one_line
from sandtower.settings.resolve import require_key


async def examine_model(spec: TaskSpec, credentials: Credentials, *, call: bool) -> Finding:
    try:
        require_key([spec], credentials)
    except SandtowerError as error:
        # Without --call it is no failure: the demo needs no key, nor does a run with --base-url.
        finding = from_error("model", error)
        return finding if call else finding.model_copy(update={"status": "warn"})
    model = spec.model
    inherited = credentials.base_url.get_secret_value() if credentials.base_url else ""
    url = urlsplit("" if model.component else model.base_url or inherited)
    server = url.netloc.rpartition("@")[2] or "OpenAI"  # the rest may hold a password
    detail = one_line(f"{model.name} at {server}, with {'a' if credentials.api_key else 'no'} key.")
    if model.component is not None:
        detail = "An AutoGen client, from the settings."
    try:
        detail += " " + (await _call(spec, credentials) if call else "It was not called.")
    except SandtowerError as error:
        return from_error("model", error)
    local = url.hostname in ("localhost", "127.0.0.1", "::1")
    if credentials.api_key and url.scheme == "http" and not local:
        fix = "Use an https address, or unset OPENAI_API_KEY."
        return warn("model", f"{detail} The key would travel unencrypted.", fix)
    return ok("model", detail)


async def _call(spec: TaskSpec, credentials: Credentials) -> str:
    from sandtower.checks.model_call import call_once  # only --call pays for loading the clients

    return await call_once(spec, credentials)
