"""Calls in both directions between the supervisor and a process that runs host code."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pydantic import BaseModel

from sandtower.core.errors import SandtowerError

Handlers = Mapping[str, Callable[..., Awaitable[Any] | None]]


class LinkClosed(Exception):
    """The process at the other end has gone."""


class CallLink:
    """Values arrive as plain JSON. Cancelling a call cancels its handler at the other end."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    def tell(self, method: str, *arguments: Any) -> None:
        """For handlers that are plain functions. They are called in order, and give no reply."""
        self._send("tell", 0, method, arguments)

    async def call(self, method: str, *arguments: Any) -> Any:
        number = next(self._numbers)
        reply = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._send("call", number, method, arguments)
        try:
            await asyncio.wait((reply, self._failure), return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._send("cancel", number, "", None)
            raise
        finally:
            del self._waiting[number]
        if not reply.done():
            raise self._failure.result()
        kind, value = reply.result()
        if kind == "error":
            raise SandtowerError(*value)
        return value

    async def serve(self, handlers: Handlers, *, share_errors: bool) -> None:
        """Until the other end goes. A handler's error that is not shared fails our own calls."""
        try:
            while True:
                size = int.from_bytes(await self._reader.readexactly(4))
                kind, number, method, value = json.loads(await self._reader.readexactly(size))
                if kind == "tell":
                    handlers[method](*value)
                elif kind == "call":
                    answer = self._answer(number, handlers[method], value, share_errors)
                    self._serving[number] = asyncio.create_task(answer)
                elif kind == "cancel" and number in self._serving:
                    self._serving[number].cancel()
                elif number in self._waiting and kind != "cancel":
                    self._waiting[number].set_result((kind, value))
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        except Exception as error:
            self._fail(error)
        finally:
            self._fail(LinkClosed())
            self._writer.close()
            for task in self._serving.values():
                task.cancel()
            await asyncio.gather(*self._serving.values(), return_exceptions=True)

    async def _answer(
        self, number: int, handler: Callable[..., Any], arguments: list[Any], share_errors: bool
    ) -> None:
        try:
            self._send("result", number, "", await handler(*arguments))
        except Exception as error:
            if share_errors and isinstance(error, SandtowerError):
                self._send("error", number, "", (str(error), error.code))
            else:
                self._fail(error)
                self._writer.close()
        finally:
            del self._serving[number]

    def _fail(self, error: Exception) -> None:
        with contextlib.suppress(asyncio.InvalidStateError):
            self._failure.set_result(error)

    def _send(self, kind: str, number: int, method: str, value: Any) -> None:
        if not self._writer.is_closing():
            body = json.dumps((kind, number, method, value), default=_as_json).encode()
            self._writer.write(len(body).to_bytes(4) + body)


def _as_json(value: Any) -> Any:
    """A model or a dataclass as a table of its fields."""
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else vars(value)
