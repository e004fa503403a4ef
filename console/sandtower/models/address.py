"""Which endpoint a task's settings and credentials lead to. Importing this loads no client."""

import contextlib
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from sandtower.core.errors import SandtowerError
from sandtower.core.proxies import find_certificates, named_proxy
from sandtower.core.spec import Credentials, ModelSpec
from sandtower.core.text import digest
from sandtower.models.secrets import Secrets, fill_variables

OPENAI_URL = "https://api.openai.com/v1"
_KINDS = {
    "OpenAIChatCompletionClient": "openai",
    "openai_chat_completion_client": "openai",
    "AzureOpenAIChatCompletionClient": "azure",
    "azure_openai_chat_completion_client": "azure",
}


@dataclass(frozen=True)
class Address:
    """Tasks with equal addresses share one pace."""

    kind: str  # "openai", "azure", or the class of another AutoGen client
    url: str = field(repr=False)  # it may hold a password. Empty for a client's own default
    key: str = field(repr=False)
    model: str
    deployment: str = ""
    # One submitter's wrong project, proxy or certificates must not stop another's tasks.
    route: tuple[object, ...] = field(default=(), repr=False)
    label: str = field(default="", compare=False)  # how it may be named in the journal

    @property
    def speaks_openai(self) -> bool:
        """Whether Sandtower calls it by itself, and not through an AutoGen client."""
        return self.kind in _KINDS.values()

    @property
    def digest(self) -> str:
        """Tells the same URL and model again in the journal, and is made of no secret."""
        return digest(f"{self.kind} {_public(self.url)} {self.model}")[:12]


def address_of(model: ModelSpec, credentials: Credentials) -> Address:
    """Refuses nothing. What is wrong with the settings is said when a task connects."""
    if model.scripted:
        return Address("openai", model.base_url or "", "", model.name, label="the scripted model")
    kind, config = "openai", _config(model, credentials)
    if model.component:
        provider = str(model.component.get("provider"))
        kind = _KINDS.get(provider.rpartition(".")[2], provider)
    url = str(config.get("azure_endpoint") or config.get("base_url") or config.get("host") or "")
    key, label = str(config.get("api_key") or config.get("azure_ad_token") or ""), ""
    if kind == "azure":
        key = key or credentials.variable("AZURE_OPENAI_API_KEY") or ""
    if kind == "openai":
        url = url or model.base_url or ""
        if not url and credentials.base_url:
            url, label = credentials.base_url.get_secret_value(), "the endpoint in OPENAI_BASE_URL"
        url = url or OPENAI_URL
        if not key and credentials.api_key:
            key = credentials.api_key.get_secret_value()
    return Address(
        kind=kind,
        url=url.strip().rstrip("/"),
        key=key.strip(),
        model=str(config.get("model") or model.name),
        deployment=str(config.get("azure_deployment") or ""),
        route=_route(url, credentials),
        label=label or Secrets(model, credentials).line(_public(url)) or "the model's endpoint",
    )


def _route(url: str, credentials: Credentials) -> tuple[object, ...]:
    account = credentials.variable("OPENAI_ORG_ID"), credentials.variable("OPENAI_PROJECT_ID")
    if not url.startswith("https"):
        return account
    environ = credentials.variables()
    return *account, named_proxy(environ, "https"), find_certificates(environ)


def _config(model: ModelSpec, credentials: Credentials) -> dict[str, Any]:
    config = (model.component or {}).get("config")
    if not isinstance(config, dict):
        return {}
    with contextlib.suppress(SandtowerError):
        config = fill_variables(config, credentials)
    return dict(config)


def _public(url: str) -> str:
    """Without the login and the query, either of which may hold a secret."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return ""
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
