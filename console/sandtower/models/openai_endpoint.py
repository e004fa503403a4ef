"""OpenAI, Azure and every compatible server, called through the OpenAI SDK.

The SDK signs and sends. Its readers are not used: they take a cut stream for a whole one, hide
keep-alive comments, and build a pydantic model for every chunk.
"""

import asyncio
import inspect
import json
from collections.abc import Mapping
from typing import Any, Self

import httpx2
import openai

# The SDK would load these on first use, and stall the event loop.
import openai.resources.chat.completions.completions
import openai.resources.responses.responses
from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials
from sandtower.models.address import OPENAI_URL, Address
from sandtower.models.api import ModelPrompt, Reply, Watcher
from sandtower.models.chat import ChatReader, chat_request
from sandtower.models.classify import classify
from sandtower.models.faults import Fault, Lesson, api_of
from sandtower.models.http_client import open_http
from sandtower.models.responses import ResponsesReader, responses_request
from sandtower.models.secrets import Secrets
from sandtower.models.stream import ReplyReader

# Silence is timed elsewhere, by a clock that a sleeping machine does not advance.
_TIMEOUT = httpx2.Timeout(None, connect=4.0)
_OPTIONS = {*CompletionCreateParamsBase.__annotations__, "extra_body"} - {"model", "messages", "n"}


class OpenAIEndpoint:
    """Implements `api.Endpoint` for a server that speaks OpenAI's API."""

    def __init__(
        self,
        address: Address,
        client: openai.AsyncOpenAI,
        secrets: Secrets,
        options: Mapping[str, Any],
    ) -> None:
        self.address = address
        self._client = client
        self._secrets = secrets
        self._options = options

    @classmethod
    async def open(
        cls, address: Address, credentials: Credentials, secrets: Secrets, config: Mapping[str, Any]
    ) -> Self:
        """`config` holds arguments for the SDK's client and for calls."""
        # Making a client reads certificates, and the first one also imports the HTTP library.
        client = await asyncio.to_thread(_client, address, credentials, config)
        options = {name: value for name, value in config.items() if name in _OPTIONS}
        return cls(address, client, secrets, options)

    async def send(
        self, prompt: ModelPrompt, lessons: frozenset[Lesson], watcher: Watcher
    ) -> Reply | Fault:
        try:
            return await self._send(prompt, lessons, watcher)
        except SandtowerError:
            raise
        except Exception as error:
            if isinstance(error, openai.APIStatusError):
                watcher.on_headers(error.response.headers)
            return classify(error, self.address, self._secrets)

    async def model_names(self) -> list[str]:
        try:
            listed = json.loads(await self._client.get("/models", cast_to=bytes))
            models = listed if isinstance(listed, list) else listed["data"]
            return [self._secrets.line(str(model["id"])) for model in models]
        except (openai.OpenAIError, ValueError, TypeError, LookupError):
            return []

    async def close(self) -> None:
        await self._client.close()

    async def _send(
        self, prompt: ModelPrompt, lessons: frozenset[Lesson], watcher: Watcher
    ) -> Reply:
        options = {**self._options, **prompt.options}
        extra = options.pop("extra_body", None) or {}
        given = {name: value for name, value in options.items() if value is not None}
        prompt, model = prompt.model_copy(update={"options": given}), self.address.model
        # The SDK sends `extra_body` as it is, where it would check and copy each of `messages`.
        call: dict[str, Any] = {"model": model, "stream": Lesson.UNSTREAMED not in lessons}
        reader: ReplyReader
        if api_of(lessons) == "responses":
            body = responses_request(prompt, model, lessons)
            body["model"] = self.address.deployment or model
            opening: Any = self._client.responses.with_streaming_response.create(
                **call, extra_body=body | extra
            )
            reader = ResponsesReader(prompt.agent, model)
        else:
            opening = self._client.chat.completions.with_streaming_response.create(
                **call, messages=[], extra_body=chat_request(prompt, model, lessons) | extra
            )
            reader = ChatReader(prompt.agent, model)
        async with opening as response:
            watcher.on_headers(response.headers)
            async for data in response.iter_bytes():
                watcher.on_piece(reader.feed(data))
                if not reader.done:
                    await watcher.rest()
                # Reading a chunked body to its end lets the connection be used again.
                elif "transfer-encoding" not in response.headers:
                    break
        return reader.finish()


def _client(
    address: Address, credentials: Credentials, config: Mapping[str, Any]
) -> openai.AsyncOpenAI:
    url, key = _parse_url(address.url), address.key
    if not (key.isascii() and key.isprintable()):
        raise SandtowerError(
            "The API key holds characters that no key has. Copy it again.", "model_auth"
        )
    if not key and address.url == OPENAI_URL:
        raise SandtowerError(
            "There is no API key. Set OPENAI_API_KEY, or give --base-url for a local server.",
            "model_auth",
        )
    azure = address.kind == "azure"
    make = openai.AsyncAzureOpenAI if azure else openai.AsyncOpenAI
    known = inspect.getfullargspec(make.__init__).kwonlyargs
    arguments = {name: config[name] for name in config if name in known}
    if not azure:
        arguments |= {"base_url": url, "api_key": key or "none"}
    elif not (config.get("azure_ad_token") or config.get("azure_ad_token_provider")):
        if not key:
            raise ValueError('it has no key, such as api_key = "${AZURE_OPENAI_API_KEY}"')
        arguments["api_key"] = key
    arguments |= {
        "http_client": open_http(url, credentials.variables(), _TIMEOUT),
        "timeout": _TIMEOUT,
        "max_retries": 0,  # the SDK's own retries would be invisible, and outside the pace
    }
    client: openai.AsyncOpenAI = make(**arguments)
    # The SDK took these from this process's environment, which is not the submitter's.
    organization = config.get("organization") or credentials.variable("OPENAI_ORG_ID")
    client.organization = None if azure else organization
    client.project = None if azure else credentials.variable("OPENAI_PROJECT_ID")
    return client


def _parse_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 65536:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    raise SandtowerError(
        "The model's base URL is not a URL. Write --base-url or OPENAI_BASE_URL like "
        "http://localhost:11434/v1.",
        "model_config",
    )
