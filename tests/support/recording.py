"""A fleet at one fixed moment, served to the console in place of a supervisor's connection."""

import asyncio
import hashlib

from sandtower.core import events as ev
from sandtower.core.batches import summarise_batch
from sandtower.core.blocks import Block
from sandtower.core.diagnosis import diagnose
from sandtower.core.readings import (
    BackendInfo,
    Check,
    HostTraffic,
    Leftover,
    Peaks,
    Receipt,
    Sample,
    Stack,
    StackFrame,
)
from sandtower.core.requests import Request, RequestContext
from sandtower.core.setbacks import Setback
from sandtower.core.spec import Budget, GradingSpec, ModelSpec, NetworkSpec, TaskSpec
from sandtower.core.state import begin, fold
from sandtower.core.units import GIB, MIB
from sandtower.core.verdicts import Observation
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Pulse, Status, Vitals

NOW = 1_750_000_000.0

_BACKEND = BackendInfo(
    id="e", version="27.3.1", cpus=8, memory=16 * GIB, abilities=("pause", "resize")
)
_HELD = {
    "user": "10001",
    "capabilities": "none",
    "network": "none",
    "root file system": "read-only",
}
_CHECKS = tuple(Check(setting=s, expected=v, found=v, ok=True) for s, v in _HELD.items())
_RECEIPT = Receipt(image="sandtower", digest="sha256:0", runtime="runc", checks=_CHECKS)
_FIRST = 'import pandas as pd\nprint(pd.read_csv("sales.csv")["Revenue"].sum())'
_RETRY = _FIRST.replace("Revenue", "revenue") + '\nimport shutil\nshutil.rmtree("cache")'
_SPIN = "n = 27\nwhile n != 1:\n    step(n)"
_FRAME = StackFrame(file="block-1.py", line=3, function="<module>", source="step(n)", in_block=True)


class Recording:
    def __init__(self):
        self.status = Status(
            pid=1, version="0", slots=64, busy=3, queued=1, backend_name="docker", backend=_BACKEND
        )
        self.events, self.vitals, self.decisions, self.fixes = [], {}, [], []
        self._requests = 0

    def add(self, task, age, *events):
        for event in events:
            place = {"task": task, "seq": len(self.events) + 1, "at": NOW - age}
            self.events.append(event.model_copy(update=place))

    def submit(self, task, age, prompt, **fields):
        spec = TaskSpec(prompt=prompt, budget=Budget(block_timeout=300), **fields)
        self.add(task, age, ev.Submitted(batch="b7c1", name=task, spec=spec, inputs=""))

    def start(self, task, age, prompt, cpu=0, memory=40, **fields):
        self.submit(task, age, prompt, **fields)
        self.add(task, age, ev.SandboxReady(container=f"sandtower-{task}", receipt=_RECEIPT))
        sample = Sample(at=NOW, cpu=cpu, memory=memory * MIB, pids=3, disk=2 * MIB, sockets=0)
        self.vitals[task] = Vitals(sample=sample)

    def reply(self, task, age, text):
        usage = {"tokens_in": 900, "tokens_out": 100, "cost": 0.01}
        self.add(task, age, ev.Replied(agent="coder", text=text, seconds=2, **usage))

    def ask(self, task, age, code, previous=None):
        self._requests += 1
        request = Request(
            id=str(self._requests),
            task=task,
            task_name=task,
            kind="code",
            content=code,
            sha256=hashlib.sha256(code.encode()).hexdigest(),
            at=NOW - age,
            language="python",
            previous=previous,
            context=RequestContext(prompt=self.tasks()[task].spec.prompt, prompt_sha256=""),
        )
        self.reply(task, age, f"```python\n{code}\n```")
        waiting = ev.StateChanged(state="waiting")
        self.add(task, age, ev.Requested(request=request, asked=True), waiting)
        return request.id

    def run(self, task, age, code):
        request = self.ask(task, age, code)
        approved = ev.Decided(request=request, decision="approved", by="operator (console)")
        self.add(task, age, approved, ev.StateChanged(state="running"))
        return request

    def note(self, task, **vitals):
        self.vitals[task] = self.vitals[task].model_copy(update=vitals)

    def answer(self, task, answer, grade=None, setback=None, **fields):
        """A whole task, which ends after all that have been answered before it."""
        age = 600 - len(self.events)
        self.submit(task, age, f"Find the figure for {task}.", **fields)
        self.reply(task, age, answer)
        if setback:
            self.add(task, age, ev.Troubled(setback=setback))
        if grade:
            self.add(task, age, ev.Graded(grade=grade))
        self.add(task, age, ev.Ended(state="done", answer=answer, worked=30, peaks=Peaks()))

    def tasks(self):
        tasks = {}
        for event in self.events:
            known = tasks.get(event.task)
            tasks[event.task] = fold(known, event) if known else begin(event)
        return tasks

    # As a connection

    async def open(self, *_, **__):
        return self

    async def close(self):
        pass

    async def pushes(self):
        for push in (*self.events, Pulse(vitals=self.vitals)):
            yield push
        await asyncio.Future()

    async def call(self, command):
        match command:
            case cmd.Attach():
                return cmd.Overview(status=self.status, tasks=[], requests=[])
            case cmd.GetEvents():
                return [event for event in self.events if event.task == command.task]
            case cmd.GetSamples() | cmd.Watch() | cmd.ListProcesses():
                return []
            case cmd.Why():
                return diagnose(self._observe(command.task))
            case cmd.ListTasks():
                return list(self.tasks().values())
            case cmd.GetBatch():
                return summarise_batch(list(self.tasks().values()), NOW)
            case cmd.ApplyFix():
                self.fixes.append(command)
                return self.tasks()[command.task]
            case cmd.ListLeftovers():
                return _LEFTOVERS
            case cmd.Decide():
                self.decisions.append(command)
                return cmd.Decisions(decided=[], problems=[])
        raise AssertionError(f"{command!r} is not recorded")

    def _observe(self, task):
        if self.tasks()[task].ended:
            return Observation(task=self.tasks()[task], now=NOW)
        sample = self.vitals[task].sample
        return Observation(
            task=self.tasks()[task],
            now=NOW,
            samples=tuple(sample.model_copy(update={"at": NOW - n}) for n in (4, 3, 2, 1, 0)),
            running={"language": "python", "code": _SPIN},
            block_started=NOW - 48,
            elapsed=48,
            silent=48,
            stacks=(Stack(pid=12, thread="MainThread", frames=(_FRAME,)),),
        )


def a_working_day():
    """One task in each state that looks different."""
    day = Recording()
    day.start("top-region", 240, "Which region had the highest revenue?")
    request = day.run("top-region", 200, _FIRST)
    output = "KeyError: 'Revenue'"
    block = Block(language="python", code=_FIRST, outcome="error", exit_code=1, output=output)
    day.add("top-region", 199, ev.BlockFinished(request=request, block=block, seconds=0.8))
    day.ask("top-region", 12, _RETRY, previous=_FIRST)

    day.start("collatz", 130, "How many steps from 27 to 1?", cpu=99, memory=12)
    day.run("collatz", 48, _SPIN)
    day.note("collatz", stuck="cpu", silent=48)

    network = NetworkSpec(mode="allowlist", allow=("data.example.com",))
    day.start("feed", 60, "Read the price feed.", cpu=4, memory=88, network=network)
    day.run("feed", 9, "download()")
    day.add("feed", 8, ev.HostBlocked(host="cdn.example.com", port=443, reason="It is not listed."))
    host = HostTraffic(host="data.example.com", port=443, connections=1, sent=900, received=9 * MIB)
    day.note("feed", traffic=(host,))

    day.submit("report", 5, "Write up the quarter.")
    for task, age, ending in (
        ("primes", 900, {"state": "done", "answer": "There are 9592."}),
        ("fit-model", 600, {"state": "failed", "error": "It used all of its 20 turns."}),
    ):
        day.submit(task, age, task)
        day.add(task, age - 30, ev.Ended(worked=30, peaks=Peaks(), **ending))
    return day


def a_graded_batch():
    """A batch on two models that is nearly over, with each kind of result."""
    day = Recording()
    for task, model, answer, expected, grade in (
        ("north", "small", "It sold 98,400.", "98400", "passed"),
        ("south", "small", "It sold 1,201,000.", "120100", "failed"),
        ("east", "large", "It sold 77,250.", "77250", "passed"),
        ("west", "small", "About 64,000.", "64310", "failed"),
    ):
        fields = {"model": ModelSpec(name=model), "grading": GradingSpec(expected=expected)}
        day.answer(task, answer, grade, **fields)
    small = ModelSpec(name="small")
    day.answer("fix-bug", "Fixed.", "error", model=small, grading=GradingSpec(check="pytest -q"))
    memory = Setback(cause="memory", evidence="A block ran out of memory at 1G.", limit=GIB)
    for task in ("fit-1", "fit-2"):
        day.answer(task, "It does not fit.", setback=memory, model=small)
    question = Setback(cause="question", evidence="It asks you: Which year?")
    day.answer("year", "Which year?", setback=question, model=small)
    day.submit("report", 5, "Write up the quarter.", model=small)
    return day


_LEFTOVERS = [
    Leftover(
        container=name,
        id=name,
        status=status,
        reason=reason,
        state="running",
        created=NOW - age,
        cpu=0,
        memory=9 * MIB,
    )
    for name, status, reason, age in (
        ("sandtower-lost", "orphan", "its owner is dead: nobody holds its lock", 7200),
        ("autogen-code-exec-1", "foreign", "AutoGen's own executor made it", 600),
        ("sandtower-feed", "owned", "its owner is alive and holds its lock", 60),
    )
]
