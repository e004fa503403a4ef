"""Makes the AutoGen client that a task's model settings describe."""

import asyncio
from dataclasses import dataclass
from typing import Any

import httpx2
from autogen_core import ComponentLoader
from autogen_core.models import ChatCompletionClient, ModelFamily, ModelInfo
from pydantic import ValidationError

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials, ModelSpec
from sandtower.teams.model.openai_clients import AzureClient, OpenAIClient
from sandtower.teams.model.transport import TIMEOUT, open_http
from sandtower.teams.secrets import Secrets, fill_variables

_OPENAI = "https://api.openai.com/v1"
# Any name must work, so everything is assumed, and the server refuses what it cannot do.
_ABLE = ModelInfo(
    vision=True,
    function_calling=True,
    json_output=True,
    structured_output=True,
    multiple_system_messages=True,
    family=ModelFamily.UNKNOWN,
)


@dataclass(frozen=True)
class Endpoint:
    client: ChatCompletionClient
    model: str
    label: str  # how errors name it


async def connect(model: ModelSpec, credentials: Credentials, secrets: Secrets) -> Endpoint:
    if model.component is None:
        return _openai({}, model, credentials, secrets)
    component = fill_variables(model.component, credentials)
    try:
        config = dict(component.get("config") or {})
        match str(component["provider"]).rpartition(".")[2]:
            case "OpenAIChatCompletionClient" | "openai_chat_completion_client":
                OpenAIClient.component_config_schema.model_validate({"model": "", **config})
                return _openai(config, model, credentials, secrets)
            case "AzureOpenAIChatCompletionClient" | "azure_openai_chat_completion_client":
                AzureClient.component_config_schema.model_validate({"model": "", **config})
                return await _azure(config, model, credentials, secrets)
        client = await asyncio.to_thread(ChatCompletionClient.load_component, component)
        return Endpoint(client, str(config.get("model", model.name)), "the model's endpoint")
    except SandtowerError:
        raise
    except Exception as error:
        raise SandtowerError(
            f"The model's component config does not load: {secrets.line(_explain(error))}. "
            "Correct it, or install the client's package.",
            "model_config",
        ) from error


def _openai(
    config: dict[str, Any], model: ModelSpec, credentials: Credentials, secrets: Secrets
) -> Endpoint:
    named = config.get("base_url") or model.base_url
    ambient = credentials.base_url and credentials.base_url.get_secret_value()
    url = _parse_url(named or ambient or _OPENAI)
    own_key = credentials.api_key and not model.scripted and credentials.api_key.get_secret_value()
    key = _check_key(config.get("api_key") or own_key or "")
    if not key and not (named or ambient):
        raise SandtowerError(
            "There is no API key. Set OPENAI_API_KEY, or give --base-url for a local server.",
            "model_auth",
        )
    settings = {**_settings(config, model, url, credentials), "base_url": url}
    client = OpenAIClient(**{**settings, "api_key": key or "none"})
    client.bill_to(
        config.get("organization") or credentials.variable("OPENAI_ORG_ID"),
        credentials.variable("OPENAI_PROJECT_ID"),
    )
    label = "the endpoint in OPENAI_BASE_URL" if ambient and not named else _label(url, secrets)
    return Endpoint(client, settings["model"], label)


async def _azure(
    config: dict[str, Any], model: ModelSpec, credentials: Credentials, secrets: Secrets
) -> Endpoint:
    url = _parse_url(config["azure_endpoint"])
    if provider := config.get("azure_ad_token_provider"):
        config["azure_ad_token_provider"] = await asyncio.to_thread(
            lambda: ComponentLoader.load_component(provider, object)
        )
    elif not config.get("azure_ad_token"):
        key = config.get("api_key") or credentials.variable("AZURE_OPENAI_API_KEY")
        config["api_key"] = _check_key(key or "")
        if not config["api_key"]:
            raise ValueError('it has no key, such as api_key = "${AZURE_OPENAI_API_KEY}"')
    settings = _settings(config, model, url, credentials)
    client = AzureClient(**settings)
    client.bill_to(None, None)
    return Endpoint(client, settings["model"], _label(url, secrets))


def _settings(
    config: dict[str, Any], model: ModelSpec, url: httpx2.URL, credentials: Credentials
) -> dict[str, Any]:
    return {
        "model": model.name,
        "include_name_in_message": False,  # strict servers refuse the field
        **config,
        "model_info": {**_ABLE, **(config.get("model_info") or {})},
        "http_client": open_http(url, credentials.variables()),
        "timeout": TIMEOUT,
        "max_retries": 0,  # the SDK's own retries would be invisible
    }


def _parse_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    raise SandtowerError(
        "The model's base URL is not a URL. Write --base-url or OPENAI_BASE_URL like "
        "http://localhost:11434/v1.",
        "model_config",
    )


def _check_key(key: str) -> str:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise SandtowerError(
            "The API key holds characters that no key has. Copy it again.", "model_auth"
        )
    return key


def _label(url: httpx2.URL, secrets: Secrets) -> str:
    return secrets.line(str(url.copy_with(userinfo=b"", query=None)))


def _explain(error: Exception) -> str:
    if isinstance(error, ValidationError):  # its own text quotes the input, keys included
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return f"{type(error).__name__}: {error}"
