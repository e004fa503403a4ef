"""Whatever the order of requests, decisions, kills and reconnections, only approved code runs."""

import asyncio
import random
from collections import Counter

import pytest

from sandtower.client.connection import Connection
from sandtower.core.spec import Budget, Credentials
from sandtower.core.text import digest
from sandtower.protocol import commands as cmd
from sandtower.workspace.store import Store
from tests.support.archives import read_file
from tests.support.endpoint import shell

MOVES = {"approve": 8, "edit": 2, "deny": 2, "forge": 2, "replay": 4, "kill": 1, "reconnect": 3}


def marker(name):
    """Code that leaves its own text in the workspace each time it runs."""
    return f"echo {name} >> ran\n"


class Operators:
    """Two consoles that act at random, and remember which approvals were accepted."""

    def __init__(self, tower, seed):
        self.tower = tower
        self.random = random.Random(seed)
        self.consoles = []
        self.seen = []
        self.approved = Counter()

    async def connect(self):
        self.consoles.append(await Connection.open(self.tower.home))

    async def move(self, tasks):
        (move,) = self.random.choices(list(MOVES), list(MOVES.values()))
        task = self.random.choice(tasks)
        request = await self.tower.request(task)
        self.seen.append(request)
        if move == "reconnect":
            await self.consoles.pop(0).close()
            await self.connect()
        elif move == "kill":
            only = cmd.Selection(tasks=(task,))
            await asyncio.gather(self.decide(request), self.tower.call(cmd.Kill(select=only)))
            await self.tower.call(cmd.Resume(select=only, credentials=Credentials()))
        elif move == "replay":
            await self.decide(self.random.choice(self.seen))
        elif move == "forge":
            assert not await self.decide(request.model_copy(update={"sha256": digest("other")}))
        else:
            edited = marker(f"edit-{request.id}") if move == "edit" else None
            assert await self.decide(request, approve=move != "deny", edited=edited) == 1

    async def decide(self, request, approve=True, edited=None):
        """From both consoles at once. Returns how many were accepted."""
        seen = [cmd.Seen(id=request.id, sha256=request.sha256)]
        command = cmd.Decide(requests=seen, approve=approve, edited=edited)
        replies = await asyncio.gather(*(console.call(command) for console in self.consoles))
        accepted = sum(len(reply.decided) for reply in replies)
        assert accepted <= 1
        if approve and accepted:
            self.approved[edited or request.content] += 1
        return accepted


@pytest.mark.parametrize("seed", [1, 2])
async def test_only_approved_code_runs_and_never_twice(tower, seed):
    names = (f"block-{number}" for number in range(10_000))

    def fresh_block(exchange):
        exchange.reply(shell(marker(next(names)).strip()))

    steps, budget = [fresh_block] * 100, Budget(max_turns=100)
    tasks = [await tower.start(*steps, approve="ask", budget=budget) for _ in range(3)]
    operators = Operators(tower, seed)
    await operators.connect()
    await operators.connect()
    for _ in range(40):
        await operators.move(tasks)
    for task in tasks:
        await tower.request(task)
    killed = await tower.call(cmd.Kill(select=cmd.Selection(tasks=tuple(tasks))))
    for console in operators.consoles:
        await console.close()

    store = Store(tower.home.store)
    ran = Counter(
        marker(name)
        for task in killed.tasks
        for file in store.files(task.snapshot)
        for name in read_file(store, task.snapshot, file.path).decode().split()
    )
    assert len(ran) > 10
    assert ran <= operators.approved
    assert set(operators.approved.values()) == {1}
    audit = await tower.call(cmd.GetAudit())
    assert Counter(e.content for e in audit if e.decision == "approved") == operators.approved
