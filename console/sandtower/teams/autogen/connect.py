"""Opens the endpoint that a task's model settings describe, with or without a component config."""

import asyncio
from typing import Any

from autogen_core import ComponentLoader
from autogen_core.models import ChatCompletionClient
from pydantic import ValidationError

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials, ModelSpec
from sandtower.models.address import address_of
from sandtower.models.api import Endpoint
from sandtower.models.openai_endpoint import OpenAIEndpoint
from sandtower.models.secrets import Secrets, fill_variables
from sandtower.teams.autogen.component import ComponentEndpoint


async def connect(model: ModelSpec, credentials: Credentials, secrets: Secrets) -> Endpoint:
    address = address_of(model, credentials)
    if model.component is None:
        return await OpenAIEndpoint.open(address, credentials, secrets, {})
    component = fill_variables(model.component, credentials)
    try:
        if not address.speaks_openai:
            client = await asyncio.to_thread(ChatCompletionClient.load_component, component)
            return ComponentEndpoint(client, address, secrets)
        config = await asyncio.to_thread(_checked, component.get("config") or {}, address.kind)
        return await OpenAIEndpoint.open(address, credentials, secrets, config)
    except SandtowerError:
        raise
    except Exception as error:
        raise SandtowerError(
            f"The model's component config does not load: {secrets.line(_explain(error))}. "
            "Correct it, or install the client's package.",
            "model_config",
        ) from error


def _checked(config: dict[str, Any], kind: str) -> dict[str, Any]:
    """AutoGen's own schema judges the config, though its client is not used."""
    from autogen_ext.models.openai import config as schemas  # only these tasks pay for the import

    schema: type[schemas.BaseOpenAIClientConfigurationConfigModel] = (
        schemas.AzureOpenAIClientConfigurationConfigModel
        if kind == "azure"
        else schemas.OpenAIClientConfigurationConfigModel
    )
    # Its list of reasoning efforts lacks the newer ones.
    schema.model_validate({"model": "", **config, "reasoning_effort": None})
    if provider := config.get("azure_ad_token_provider"):
        return {
            **config,
            "azure_ad_token_provider": ComponentLoader.load_component(provider, object),
        }
    return config


def _explain(error: Exception) -> str:
    if isinstance(error, ValidationError):  # its own text quotes the input, keys included
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return f"{type(error).__name__}: {error}"
