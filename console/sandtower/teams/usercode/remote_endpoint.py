"""An AutoGen client that runs in an own team's process, as an endpoint of the supervisor's.

There it has the submitter's environment and modules, as the rest of the team does.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from sandtower.models.address import Address
from sandtower.models.api import Endpoint, ModelPrompt, Reply, ReplyPiece, Watcher
from sandtower.models.faults import Fault
from sandtower.models.quirks import Lesson
from sandtower.teams.usercode.link import CallLink


class RemoteEndpoint:
    """The supervisor's side. Implements `models.api.Endpoint`."""

    def __init__(self, address: Address, call: Callable[..., Awaitable[Any]]) -> None:
        self.address = address
        self._call = call
        self._watchers: dict[int, Watcher] = {}

    async def send(
        self, prompt: ModelPrompt, lessons: frozenset[Lesson], watcher: Watcher
    ) -> Reply | Fault:
        self._watchers[id(watcher)] = watcher
        try:
            failed, outcome = await self._call("send", id(watcher), prompt.model_dump(mode="json"))
        finally:
            del self._watchers[id(watcher)]
        return Fault.model_validate(outcome) if failed else Reply.model_validate(outcome)

    def on_piece(self, watcher: int, text: str) -> None:
        if watcher in self._watchers:
            self._watchers[watcher].on_piece(ReplyPiece(text))

    async def model_names(self) -> list[str]:
        return []

    async def close(self) -> None:
        """Does nothing: the client ends with its process."""


class _Relay:
    def __init__(self, link: CallLink, watcher: int) -> None:
        self._link, self._watcher = link, watcher

    def on_headers(self, headers: Mapping[str, str]) -> None:
        """An AutoGen client shows none."""

    def on_piece(self, piece: ReplyPiece) -> None:
        self._link.tell("piece", self._watcher, piece.text)


async def serve_call(link: CallLink, endpoint: Endpoint, watcher: int, sent: Any) -> Any:
    """The team's side of `RemoteEndpoint.send`."""
    outcome = await endpoint.send(
        ModelPrompt.model_validate(sent), frozenset(), _Relay(link, watcher)
    )
    return isinstance(outcome, Fault), outcome.model_dump(mode="json")
