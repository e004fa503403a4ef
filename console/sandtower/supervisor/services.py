"""The parts of the supervisor that every task shares."""

import asyncio
import functools
import gc
import importlib
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import cast

from sandtower.core.spec import ModelSpec
from sandtower.demo.endpoint import ChatServer
from sandtower.demo.script import respond
from sandtower.models.address import Address
from sandtower.settings.home import Home
from sandtower.supervisor.approvals import Approvals
from sandtower.supervisor.engine_link import EngineLink
from sandtower.supervisor.hub import Hub
from sandtower.supervisor.journal.journal import Journal
from sandtower.supervisor.ledger import Ledger
from sandtower.teams.api import Brief, TaskApi
from sandtower.workspace.store import Store


class Services:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.journal = Journal(home.journal)
        self.hub = Hub()
        self.ledger = Ledger(self.journal, self.hub)
        self.approvals = Approvals(self.ledger)
        self.store = Store(home.store)
        self.pruning = asyncio.Lock()
        self.link = EngineLink(home.cache)
        # One thread, because two that import overlapping packages can see each other's halves.
        self._importer = ThreadPoolExecutor(1, "import")
        self._modules: dict[str, asyncio.Future[ModuleType]] = {}

    @functools.cached_property
    def scripted_model(self) -> ChatServer:
        return ChatServer(respond)

    def load_teams(self) -> asyncio.Future[ModuleType]:
        """AutoGen takes seconds to import, so it loads beside the loop, and only for a task."""
        return self._load("sandtower.teams.run")

    async def team_runner(self) -> Callable[[Brief, TaskApi], Awaitable[str]]:
        teams = await asyncio.shield(self.load_teams())
        return cast(Callable[[Brief, TaskApi], Awaitable[str]], teams.run_team)

    async def knows_price(self, model: ModelSpec, address: Address) -> bool:
        prices = await asyncio.shield(self._load("sandtower.models.prices"))
        return await asyncio.wrap_future(self._importer.submit(prices.knows_price, model, address))

    def _load(self, name: str) -> asyncio.Future[ModuleType]:
        if name not in self._modules:
            self._modules[name] = asyncio.wrap_future(self._importer.submit(_import, name))
        return self._modules[name]


def _import(name: str) -> ModuleType:
    module = importlib.import_module(name)
    gc.freeze()  # spares every later collection a walk over the library's own objects
    return module
