"""The example teams and tool, through the real supervisor and real sandboxes."""

import contextlib
import sqlite3
from pathlib import Path

from sandtower.core.spec import Credentials, HostCode
from sandtower.protocol import commands as cmd
from tests.support.bench import calls, is_running, started
from tests.support.endpoint import python
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
SUM = """\
import csv
rows = list(csv.DictReader(open('sales.csv')))
print(sum(int(row['revenue']) for row in rows if row['region'] == 'west'))"""


def by_role(**replies):
    """A step that answers as the agent that the system message names, from what it last heard."""

    def step(exchange):
        messages = exchange.body["messages"]
        role = next((r for r in replies if f"You are the {r}" in messages[0]["content"]), "other")
        exchange.reply(replies[role](messages[-1]["content"]))

    return step


def stuck_code(folder):
    source = "import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(600)"
    (folder / "stuck.py").write_text(source)
    return HostCode(target="stuck:anything", folder=str(folder))


async def test_the_examples(tower, tmp_path):
    """One test, so that the supervisor that follows the crash serves the rest too."""
    await the_review_team_survives_a_crash_between_its_turns(tower, tmp_path)
    (tmp_path / "pid").unlink()
    await the_selector_team_and_the_tool_run_beside_a_blocked_factory(tower, tmp_path)


async def the_review_team_survives_a_crash_between_its_turns(tower, tmp_path):
    step = by_role(
        planner=lambda _: "Sum it up.",
        coder=lambda heard: python("print(open('a').read())" if "Show" in heard else write),
        reviewer=lambda heard: (
            f"It is {heard.split()[-1]}. TERMINATE"
            if "runner: 120100" in heard
            else f"Show it:\n{python('quoted')}"
        ),
    )
    write = SUM[:-1] + ", file=open('a', 'w'))"
    prompt = tower.endpoint.script("Find the top region, then TERMINATE.", step, step)
    flags = ("--base-url", tower.endpoint.url, "--input", EXAMPLES / "sales.csv", "--detach")
    [submitted] = tower.json("run", prompt, *flags, "--team", f"{EXAMPLES}/teams/review.py:build")
    task = submitted["id"]
    await tower.decide(first := await tower.request(task))

    async def second():
        return (request := await tower.request(task)).id != first.id and request

    await eventually(second)
    await eventually(lambda: tower.events(task, "checkpoint"))
    await tower.start(tools=(stuck_code(tmp_path),))
    pid = await started(tmp_path)
    await tower.crash()
    await eventually(lambda: not is_running(pid), "host code to die with its supervisor")
    await tower.resume(task)
    await tower.decide(await tower.request(task))
    assert (await tower.reaches(task, "done")).answer == "It is 120100."
    assert [block.code.strip() for block in await tower.blocks(task)] == [
        write,
        "print(open('a').read())",
    ]
    speakers = [event.agent for event in await tower.events(task, "reply")]
    # The second turn was under way at the crash, so it starts again, with the reviewer.
    assert speakers == ["planner", "coder", "reviewer"] * 3


async def the_selector_team_and_the_tool_run_beside_a_blocked_factory(tower, tmp_path):
    stuck, pid = await tower.start(team=stuck_code(tmp_path)), await started(tmp_path)

    with contextlib.closing(sqlite3.connect(tmp_path / "orders.db")) as database, database:
        database.execute("CREATE TABLE orders AS SELECT 7 customer, 'monday' day, 12 amount")
    tool = HostCode(target="tools:customer_orders", folder=str(EXAMPLES / "teams"))
    credentials = Credentials(environ={"ORDERS_DB": str(tmp_path / "orders.db")})
    step = calls(("customer_orders", {"customer": 7}))
    with_tool = await tower.start(step, tools=(tool,), credentials=credentials)

    step = by_role(
        analyst=lambda _: python(SUM),
        writer=lambda heard: f"The most is {heard.split()[-1]}.",
        other=lambda heard: "writer" if "120100" in heard else "analyst",
    )
    prompt = tower.endpoint.script("Find the highest total.", step)
    team = HostCode(target="teams/selector.py:build", folder=str(EXAMPLES))
    [task] = await tower.submit(tower.spec(prompt, team=team, inputs=(f"{EXAMPLES}/sales.csv",)))
    assert (await tower.reaches(task, "done")).answer == "The most is 120100."
    speakers = [event.agent for event in await tower.events(task, "reply")]
    assert speakers == ["selector", "analyst", "selector", "writer"]

    request = await tower.request(with_tool)  # `auto` never covers a host tool
    assert (request.kind, request.content) == ("tool", 'customer_orders {"customer": 7}')
    await tower.decide(request)
    assert (await tower.reaches(with_tool, "done")).answer == "Answer: day,amount\nmonday,12"

    await tower.call(cmd.Kill(select=cmd.Selection(tasks=(stuck,))))
    await tower.reaches(stuck, "killed")
    assert not is_running(pid)
