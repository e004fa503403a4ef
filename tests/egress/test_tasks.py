"""Whole tasks through a real supervisor, side by side, against servers on loopback."""

import asyncio
import io
import zipfile

from sandtower.client.connection import Connection
from sandtower.core.spec import Adjustment, ApprovalSpec, Budget, Credentials, NetworkSpec, Rule
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Pulse
from sandtower.settings.config import load_config
from sandtower.workspace.store import Store
from tests.support.archives import read_file
from tests.support.endpoint import python, shell
from tests.support.network import Site, fetch
from tests.support.scenarios import side_by_side
from tests.support.waiting import DEADLINE, eventually

ASK = NetworkSpec(mode="ask")


def only(site):
    return NetworkSpec(mode="allowlist", allow=(site.host,))


async def outputs(tower, task):
    await tower.reaches(task, "done")
    return [block.output.strip() for block in await tower.blocks(task)]


async def host_decisions(tower, task):
    entries = await tower.call(cmd.GetAudit(task=task))
    return [(e.content, e.decision) for e in entries if e.kind == "network" and e.decision]


async def only_the_listed_host(tower):
    with Site() as allowed, Site() as other:
        direct = (
            "import socket\n"
            f"print(socket.socket().connect_ex(('127.0.0.1', {allowed.port})) != 0)\n"
            "print([row for row in open('/proc/net/route')][1:])"
        )
        redirect = f"{allowed.url}/redirect?{other.url}/"
        steps = fetch(allowed.url), fetch(other.url), fetch(redirect), python(direct)
        task = await tower.start(*steps, network=only(allowed))
        reached, refused, redirected, nowhere = await outputs(tower, task)
    assert reached == "hello"
    assert f"403: Sandtower: {other.host} is blocked" in refused
    assert f"403: Sandtower: {other.host} is blocked" in redirected
    assert nowhere == "True\n[]"
    assert (len(allowed.requests), other.requests) == (2, [])
    assert [(b.host, b.port) for b in (await tower.task(task)).blocked] == [
        ("127.0.0.1", other.port)
    ]


async def a_cut(tower):
    with Site() as site:
        download = (
            "import time, urllib.request\n"
            f"response = urllib.request.urlopen('{site.url}/endless')\n"
            "while response.read(65536):\n"
            "    time.sleep(0.01)"
        )
        task = await tower.start(python(download), fetch(site.url), network=only(site))
        async with (
            await Connection.open(tower.home) as connection,
            asyncio.timeout(DEADLINE),
        ):
            await connection.call(cmd.Attach())
            async for push in connection.pushes():
                vitals = push.vitals.get(task) if isinstance(push, Pulse) else None
                if vitals and any(t.connections and t.receive_rate for t in vitals.traffic):
                    break
        await tower.call(cmd.Adjust(task=task, adjust=Adjustment(network="none")))
        broken, afterwards = await outputs(tower, task)
        await eventually(site.dropped.is_set)
    assert "ConnectionResetError" in broken
    assert "hello" not in afterwards
    assert len(site.requests) == 1


def wheel():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("tiny.py", "ANSWER = 42\n")
        info = "tiny-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return data.getvalue()


async def pip_install(tower):
    with Site() as index:
        name = "tiny-1.0-py3-none-any.whl"
        index.pages["/simple/tiny/"] = ("text/html", f'<a href="/{name}">{name}</a>'.encode())
        index.pages[f"/{name}"] = ("application/zip", wheel())
        task = await tower.start(
            shell(f"pip install --index-url {index.url}/simple tiny"),
            [tower.endpoint.hang, python("import tiny\nopen('out', 'w').write(str(tiny.ANSWER))")],
            network=only(index),
        )
        prompt = (await tower.task(task)).spec.prompt
        await eventually(lambda: "pip install --index-url" in tower.endpoint.heard(prompt))
        assert "Successfully installed tiny" in tower.endpoint.heard(prompt)
    select = cmd.Selection(tasks=(task,))
    (killed,) = (await tower.call(cmd.Kill(select=select))).tasks
    await tower.call(cmd.Resume(select=select, credentials=Credentials()))
    done = await tower.reaches(task, "done")
    assert done.container != killed.container
    store = Store(tower.home.store)
    assert [file.path for file in store.files(done.snapshot)] == ["out"]
    assert read_file(store, done.snapshot, "out") == b"42"


async def a_deny_rule(tower):
    with Site() as site:
        rule = Rule(name="no loopback", action="deny", hosts=("127.0.0.1",))
        task = await tower.start(
            fetch(site.url),
            network=NetworkSpec(mode="ask", allow=(site.host,)),
            approval=ApprovalSpec(mode="auto", rules=(rule,)),
        )
        (refused,) = await outputs(tower, task)
    assert "403" in refused
    assert "no loopback" in refused
    assert not site.requests


async def a_rule_for_other_tasks(tower):
    with Site() as site:
        name = f"localhost:{site.port}"
        rule = Rule(name="theirs", action="allow", hosts=(site.host,), task="other-*")
        task = await tower.start(
            fetch(f"http://{name}"),
            network=NetworkSpec(mode="allowlist", allow=(name,)),
            approval=ApprovalSpec(mode="auto", rules=(rule,)),
        )
        (refused,) = await outputs(tower, task)
    assert "403" in refused
    assert not site.requests


async def allowed_while_paused(tower):
    with Site() as site:
        task = await tower.start(fetch(site.url), approve="ask")
        request, select = await tower.request(task), cmd.Selection(tasks=(task,))
        await tower.call(cmd.Pause(select=select))
        await tower.call(cmd.Adjust(task=task, adjust=Adjustment(allow_host=site.host)))
        await tower.decide(request)
        await tower.call(cmd.Unpause(select=select))
        assert await outputs(tower, task) == ["hello"]


async def held_then_released(tower):
    with Site() as site:
        burst = (
            "import concurrent.futures, urllib.request\n"
            "with concurrent.futures.ThreadPoolExecutor(8) as pool:\n"
            f"    responses = pool.map(urllib.request.urlopen, ['{site.url}'] * 8)\n"
            "print(sum(response.read() == b'hello' for response in responses))"
        )
        timeout = 8
        task = await tower.start(python(burst), network=ASK, budget=Budget(block_timeout=timeout))
        request = await tower.request(task)
        assert (request.kind, request.content) == ("network", site.host)
        await asyncio.sleep(timeout + 1)  # the block outlives its timeout only if its clock stops
        assert [r for r in await tower.call(cmd.ListRequests()) if r.task == task] == [request]
        why = await tower.call(cmd.Why(task=task))
        assert why.verdict == "approval"
        assert site.host in why.evidence[0]
        assert not site.requests
        await tower.decide(request)
        assert await outputs(tower, task) == ["8"]
    assert await host_decisions(tower, task) == [(site.host, "approved")]


async def once_then_denied(tower):
    with Site() as site:
        task = await tower.start(fetch(site.url), fetch(site.url), network=ASK)
        await tower.decide(await tower.request(task), scope="once")
        await tower.decide(await tower.request(task), approve=False, reason="once was enough")
        reached, refused = await outputs(tower, task)
    assert reached == "hello"
    assert "once was enough" in refused
    assert len(site.requests) == 1
    assert await host_decisions(tower, task) == [(site.host, "approved"), (site.host, "denied")]


async def one_tasks_grant(tower):
    with Site() as site:
        steps = fetch(site.url), fetch(site.url), tower.endpoint.hang
        granted = await tower.start(*steps, network=ASK)
        await tower.decide(await tower.request(granted), scope="task")
        await eventually(lambda: len(site.requests) == 2)
        other = await tower.start(fetch(site.url), network=ASK)
        await tower.decide(await tower.request(other), approve=False)
        (refused,) = await outputs(tower, other)
    assert "403" in refused
    assert len(site.requests) == 2


async def always(tower):
    with Site() as site:
        first = await tower.start(fetch(site.url), network=ASK)
        await tower.decide(await tower.request(first), scope="always")
        assert await outputs(tower, first) == ["hello"]
        approval = ApprovalSpec(mode="auto", rules=load_config(tower.home).rules)
        later = await tower.start(fetch(site.url), network=ASK, approval=approval)
        assert await outputs(tower, later) == ["hello"]


test_an_allowlist = side_by_side(
    only_the_listed_host,
    a_cut,
    pip_install,
    a_deny_rule,
    a_rule_for_other_tasks,
    allowed_while_paused,
)
test_asking = side_by_side(held_then_released, once_then_denied, one_tasks_grant, always)
