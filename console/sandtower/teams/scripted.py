"""The scripted model, which this process serves on loopback once a task asks for it."""

import asyncio
import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points

from sandtower.core.spec import Credentials
from sandtower.teams.api import Brief

_starter = ThreadPoolExecutor(1, "scripted")  # one thread, so that only one server is started


async def with_scripted_model(brief: Brief) -> Brief:
    """The brief with the server's URL, and without the credentials, which it has no use for."""
    url = await asyncio.wrap_future(_starter.submit(_serve))
    model = brief.spec.model.model_copy(update={"base_url": url})
    spec = brief.spec.model_copy(update={"model": model})
    return dataclasses.replace(brief, spec=spec, credentials=Credentials())


@functools.cache
def _serve() -> str:
    return str(entry_points(group="sandtower.endpoints")["scripted"].load()())
