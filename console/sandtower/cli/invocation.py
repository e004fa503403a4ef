"""The flags that every command takes, and its way to the supervisor."""

from dataclasses import dataclass
from typing import Annotated, TypeVar

from cyclopts import Group, Parameter

from sandtower.client.connection import Connection
from sandtower.core.errors import UsageError
from sandtower.protocol.commands import Command
from sandtower.settings.home import Home

R = TypeVar("R")


@Parameter(name="*", group=Group("Common", sort_key=9))
@dataclass(frozen=True, kw_only=True)
class Invocation:
    json: Annotated[bool, Parameter(help="Print only JSON on stdout.")] = False
    read_only: Annotated[bool, Parameter(help="Refuse to change anything.")] = False

    @property
    def home(self) -> Home:
        return Home.find()

    def require_writable(self) -> None:
        if self.read_only:
            raise UsageError("This would change something, which --read-only forbids.", "read_only")

    async def connect(
        self, *, via: str = "cli", start: bool = True, any_version: bool = False
    ) -> Connection:
        return await Connection.open(
            self.home, via=via, start=start, read_only=self.read_only, any_version=any_version
        )

    async def send(self, command: Command[R]) -> R:
        """One command on a connection of its own."""
        if command.changes:
            self.require_writable()
        async with await self.connect() as connection:
            return await connection.call(command)


PLAIN = Invocation()
