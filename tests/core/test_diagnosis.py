import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.blocks import Block, Code, Execution, report
from sandtower.core.diagnosis import delay, diagnose, flag
from sandtower.core.events import Asked, HostBlocked, Retrying
from sandtower.core.readings import Process, Sample, Stack, StackFrame
from sandtower.core.requests import Request
from sandtower.core.spec import Adjustment, ApprovalSpec, NetworkSpec, Rule, SandboxSpec, TaskSpec
from sandtower.core.state import END_STATES, LIVE_STATES, Task
from sandtower.core.text import has_hidden
from sandtower.core.units import GIB, MIB
from sandtower.core.verdicts import Observation

NOW = 1000.0
FETCH = "import requests\nrequests.get('https://api.example.com/rates')"
NO_DNS = "urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>\n"
ALLOWLIST = NetworkSpec(mode="allowlist", allow=("a.example.com",))


def task(state, spec=None, **fields):
    names = dict.fromkeys(("id", "batch", "name", "inputs", "snapshot"), "t1")
    spec = TaskSpec(prompt="p", **(spec or {}))
    return Task(**names, spec=spec, created=0, since=990, number=1, seq=1, state=state, **fields)


def seen(state, *blocks, spec=None, blocked=(), **fields):
    found = task(state, spec, blocked=blocked)
    past = {"blocks": blocks, "block_limits": SandboxSpec(), "block_started": NOW - 20}
    return Observation(task=found, now=NOW, **past, **fields)


def running(*blocks, code="work()", silent=3.0, age=0.0, figures=None, **fields):
    samples = [Sample(at=NOW - age - ago, **(figures or {})) for ago in (1.2, 0.2)]
    fields = {"elapsed": silent, "samples": samples, **fields}
    code = Code(language="python", code=code)
    return seen("running", *blocks, running=code, silent=silent, **fields)


def block(outcome, output="", code="work()"):
    execution = Execution(outcome=outcome, exit_code=int(outcome != "ok"), output=output)
    told = report(execution, SandboxSpec(), 60, 16384)
    return Block(language="python", code=code, outcome=outcome, exit_code=1, output=told)


def asking(content, kind="code"):
    names = {"id": "17", "task": "t1", "task_name": "t1", "sha256": ""}
    return [Request(**names, kind=kind, content=content, at=NOW - 40, language="python")]


def process(state, role="block"):
    return Process(pid=9, parent=1, state=state, command="python job.py", role=role)


def refusal(ago=1.0, host="b.example.com"):
    return [HostBlocked(host=host, port=443, reason="it is not on the allowlist", at=NOW - ago)]


def retry(attempt=1, ago=1.0):
    return Retrying(attempt=attempt, attempts=5, wait=4, cause="HTTP 429", at=NOW - ago)


def printing(output="step\n" * 40, **fields):
    return running(output=output, silent=0.2, elapsed=20, **fields)


OOM = block("oom")
OFFLINE = block("error", NO_DNS, FETCH)
SAME_ERROR = [block("error", "KeyError: 'Revenue'\n", f"attempt({n})") for n in range(3)]
BUSY = {"cpu": 99}
STARVING = {"figures": {"cpu": 3, "ready": 1, "starved": 97}, "starved": True}
LOCAL = "urlopen('http://127.0.0.1:8000/')"

# What is seen, the verdict of `why`, and whether the task is flagged unasked.
OUTSIDE = {"outside": "job.py"}
ASKED = Asked(agent="clerk", text="Which year?", at=NOW - 600)
CASES = {
    "a question": (
        Observation(task=task("waiting", question=ASKED), now=NOW, silent=600),
        "question",
        False,
    ),
    "a program at rest": (
        seen("thinking", *SAME_ERROR, spec=OUTSIDE, silent=9999),
        "healthy",
        False,
    ),
    "a program's block ran out of memory": (seen("thinking", OOM, spec=OUTSIDE), "memory", False),
    "a program's block spins": (running(silent=15, figures=BUSY, spec=OUTSIDE), "cpu", True),
    "just begun": (running(silent=0.5, figures=BUSY), "healthy", False),
    "spinning briefly": (running(figures=BUSY), "cpu", False),
    "spinning for long": (running(silent=15, figures=BUSY), "cpu", True),
    "spinning at a tenth of a core": (
        running(figures={"cpu": 10}, spec={"sandbox": SandboxSpec(cpus=0.1)}),
        "cpu",
        False,
    ),
    "spinning on a crowded engine": (
        running(figures={"cpu": 6, "ready": 1}),
        "cpu",
        False,
    ),
    "flagged on a crowded engine": (
        running(silent=15, figures={"cpu": 1, "ready": 1}),
        "cpu",
        True,
    ),
    "starved": (running(silent=0.4, waited=50, **STARVING), "starved", False),
    "starved for long": (running(silent=14, elapsed=40, waited=500, **STARVING), "starved", False),
    "starved and printing": (printing(**STARVING), "starved", False),
    "starved in code with a URL": (running(code=FETCH, **STARVING), "starved", False),
    "starved, and spinning for long": (running(silent=15, waited=300, **STARVING), "cpu", True),
    "asleep after starving": (running(silent=15, waited=300), "blocked", True),
    "the sandbox is late": (seen("starting", silent=99, awaits_sandbox="start"), "sandbox", False),
    "its files are late": (seen("thinking", silent=99, awaits_sandbox="files"), "sandbox", False),
    "sleeping briefly": (running(), "blocked", False),
    "sleeping for long": (running(silent=15), "blocked", True),
    "sleeping beside a busy server": (
        running(figures={"cpu": 99, "ready": 0, "rivals": 1}),
        "blocked",
        False,
    ),
    "stale figures": (running(age=30, figures={"cpu": 99, "memory": GIB}), "blocked", False),
    "last seen spinning": (running(age=6, silent=15, figures={"ready": 1}), "cpu", True),
    "busy and printing": (printing(figures={"cpu": 99, "memory": GIB}), "healthy", False),
    "printing at a slow pace": (
        running(output="1\n2\n3\n", silent=4, elapsed=14, figures=BUSY),
        "healthy",
        False,
    ),
    "silent at the memory limit": (running(figures={"memory": GIB - MIB}), "memory", False),
    "files fill memory too": (running(figures={"memory": GIB, "disk": GIB // 2}), "disk", False),
    "retrying a full /tmp": (printing("No space left on device\n"), "disk", True),
    "retrying at the process limit": (
        printing("can't start new thread\n", figures={"pids": 128}),
        "pids",
        True,
    ),
    "just ran out of memory": (seen("thinking", OOM, silent=3), "memory", False),
    "memory raised since": (
        seen("thinking", OOM, spec={"sandbox": SandboxSpec(memory=2 * GIB)}),
        "healthy",
        False,
    ),
    "a success since": (seen("thinking", OOM, block("ok")), "healthy", False),
    "another block since": (running(OOM, code="other()", silent=0.1), "healthy", False),
    "the model hangs since": (seen("thinking", OOM, silent=30), "model", True),
    "new code waits since": (seen("waiting", OOM, requests=asking("less()")), "approval", False),
    "the same code waits": (seen("waiting", OOM, requests=asking("work()")), "memory", False),
    "out of memory every time": (seen("thinking", OOM, OOM, OOM), "memory", True),
    "the model streams": (seen("thinking", elapsed=90, silent=0.1), "healthy", False),
    "the model is silent": (seen("thinking", silent=3), "model", False),
    "backing off": (seen("thinking", retry=retry()), "model", False),
    "backing off again and again": (seen("thinking", retry=retry(3)), "model", True),
    "the retry streams": (seen("thinking", retry=retry(3, ago=9), silent=0.1), "healthy", False),
    "failed with no network": (seen("thinking", OFFLINE), "network", False),
    "network given since": (
        seen("thinking", OFFLINE, spec={"network": NetworkSpec(mode="ask")}),
        "healthy",
        False,
    ),
    "reading a log of such failures": (seen("thinking", block("ok", NO_DNS)), "healthy", False),
    "an outside address that a pod cannot reach": (
        seen("thinking", block("error", "[Errno 110] Connection timed out\n", FETCH)),
        "network",
        False,
    ),
    "a local server that is slow": (
        seen("thinking", block("error", "[Errno 110] Connection timed out\n", LOCAL)),
        "healthy",
        False,
    ),
    "retrying aloud": (printing(NO_DNS, code=FETCH), "network", True),
    "retrying in silence": (running(code=FETCH), "network", False),
    "spinning in code with a URL": (running(code=FETCH, figures=BUSY), "cpu", False),
    "wants the host's loopback": (
        seen("thinking", block("error", "Connection refused\n", LOCAL)),
        "network",
        False,
    ),
    "its own server is down": (
        seen(
            "thinking",
            block("ok", code="python -m http.server &"),
            block("error", "Connection refused\n", LOCAL),
        ),
        "healthy",
        False,
    ),
    "refused just now": (printing(spec={"network": ALLOWLIST}, blocked=refusal()), "network", True),
    "refused, and still complaining": (
        printing("no: b.example.com:443\n", spec={"network": ALLOWLIST}, blocked=refusal(ago=15)),
        "network",
        True,
    ),
    "refused, and went on": (
        printing(spec={"network": ALLOWLIST}, blocked=refusal(ago=15)),
        "healthy",
        False,
    ),
    "refused in an earlier block": (
        seen("thinking", block("ok"), spec={"network": ALLOWLIST}, blocked=refusal(ago=60)),
        "healthy",
        False,
    ),
    "refused, and allowed since": (
        seen(
            "thinking",
            block("error"),
            spec={"network": ALLOWLIST},
            blocked=refusal(host="a.example.com"),
        ),
        "healthy",
        False,
    ),
    "refused after a cut": (seen("thinking", block("error"), blocked=refusal()), "network", False),
    "retrying past the proxy": (
        printing(NO_DNS, code=FETCH, spec={"network": ALLOWLIST}),
        "network",
        True,
    ),
    "held for a person": (
        running(silent=99, requests=asking("b.example.com:443", "network")),
        "approval",
        False,
    ),
    "the same error twice": (seen("thinking", *SAME_ERROR[:2]), "healthy", False),
    "the same error thrice": (seen("thinking", *SAME_ERROR), "loop", True),
    "a loop, then a success": (seen("thinking", *SAME_ERROR, block("ok")), "healthy", False),
    "the same code and output": (seen("thinking", *[block("ok", "1")] * 3), "loop", True),
    "polling": (seen("thinking", *[block("ok", n) for n in "123"]), "healthy", False),
    "about to repeat again": (
        seen("waiting", *[block("error", "E\n")] * 2, requests=asking("work()")),
        "loop",
        False,
    ),
    "queued": (seen("queued", silent=99), "queued", False),
    "paused": (seen("paused", silent=99, requests=asking("x")), "paused", False),
    "starting": (seen("starting", OOM), "healthy", False),
    "sandbox dead": (running(sandbox_fault="The container is gone."), "sandbox", True),
    "done": (seen("done", OOM), "ended", False),
}


@pytest.mark.parametrize("case", CASES)
def test_verdict_and_flag(case):
    observation, verdict, flagged = CASES[case]
    diagnosis = diagnose(observation)
    assert diagnosis.verdict == verdict, diagnosis.evidence
    assert flag(observation) == (verdict if flagged else None)
    assert verdict == "healthy" or "`sandtower " in diagnosis.remedy


@pytest.mark.parametrize("case", CASES)
def test_the_list_and_why_agree_whatever_the_processes_show(case):
    observation, verdict, flagged = CASES[case]
    for state in "RS":
        for role in ("block", "background"):
            examined = observation.model_copy(update={"processes": (process(state, role),)})
            assert diagnose(examined).verdict == verdict
    delayed = verdict in ("starved", "sandbox") and not flagged
    assert delay(observation) == (verdict if delayed else None)


def explained(case):
    diagnosis = diagnose(CASES[case][0])
    return "\n".join(diagnosis.evidence), diagnosis.remedy, diagnosis.fix


def test_the_blocks_own_line_is_shown_and_told_to_the_team():
    frames = [
        StackFrame(
            file="/usr/lib/threading.py", line=355, function="wait", source="waiter.acquire()"
        ),
        StackFrame(
            file="block.py", line=4, function="<module>", source="  jobs.get()", in_block=True
        ),
    ]
    stacks = (Stack(pid=9, thread="MainThread", frames=frames),)
    diagnosis = diagnose(running(stacks=stacks))
    assert "It is at line 4: jobs.get() (in wait of threading.py)" in diagnosis.evidence
    assert "It waits for a lock, a queue or another thread." in diagnosis.evidence
    assert "jobs.get()" in diagnosis.fix.say
    assert diagnosis.stacks == stacks


def test_a_limit_is_shown_against_its_use_and_doubled():
    evidence, remedy, fix = explained("silent at the memory limit")
    assert "1023M of 1G" in evidence
    assert "`sandtower set t1 --memory 2g`" in remedy
    assert (fix.adjust, fix.action) == (Adjustment(memory=2 * GIB), None)


def test_a_fix_never_approves_and_never_withdraws_code_that_would_now_work():
    _, _, fix = explained("the same code waits")
    assert (fix.adjust.memory, fix.say, fix.action) == (2 * GIB, None, "review")
    assert "ran out of memory" in explained("new code waits since")[0]


def test_the_wanted_host_is_named():
    evidence, _, fix = explained("retrying aloud")
    assert "api.example.com" in evidence
    assert (fix.adjust, fix.action) == (Adjustment(network="ask"), "interrupt")
    assert "b.example.com:443" in explained("held for a person")[0]
    assert explained("refused just now")[2].adjust == Adjustment(allow_host="b.example.com:443")


def test_one_key_opens_neither_a_denied_host_nor_a_private_address():
    rules = ApprovalSpec(rules=(Rule(name="no", action="deny", hosts=("b.example.com",)),))
    denied = printing(spec={"network": ALLOWLIST, "approval": rules}, blocked=refusal())
    private = printing(
        spec={"network": ALLOWLIST},
        blocked=refusal(host="a.example.com"),
        not_public={"a.example.com:443"},
    )
    for diagnosis in map(diagnose, (denied, private)):
        assert (diagnosis.verdict, diagnosis.fix.adjust) == ("network", None)


@pytest.mark.parametrize(
    ("code", "fields", "flag_text"),
    [
        ("max_turns", {"turns": 20}, "--max-turns 40"),
        ("token_budget", {"tokens_counted": 900}, "--token-budget 1800"),
        ("cost_budget", {"cost_counted": 0.25}, "--cost-budget 0.5"),
        ("time_limit", {}, "--time-limit 7200"),
    ],
)
def test_a_spent_budget_is_resumed_with_more(code, fields, flag_text):
    diagnosis = diagnose(Observation(task=task("failed", error_code=code, **fields), now=NOW))
    assert f"`sandtower resume t1 {flag_text}`" in diagnosis.remedy
    assert getattr(diagnosis.fix.adjust, code) == float(flag_text.split()[1])


@pytest.mark.parametrize(
    ("code", "change"),
    [("model_unknown", "--model"), ("model_protocol", "--base-url"), ("tool", "Mend")],
)
def test_a_failure_that_would_recur_offers_no_plain_resume(code, change):
    diagnosis = diagnose(Observation(task=task("failed", error_code=code), now=NOW))
    assert change in diagnosis.remedy
    assert diagnosis.fix is None


texts = st.text(max_size=30) | st.sampled_from([FETCH, NO_DNS, "\x1b[2J\u202e\nE\n"])
blocks = st.builds(block, st.sampled_from(["ok", "error", "oom", "pids", "disk"]), texts, texts)


@given(
    st.sampled_from(LIVE_STATES + END_STATES),
    st.lists(blocks, max_size=2),
    st.none() | st.builds(Code, language=st.sampled_from(["python", "sh"]), code=texts),
    texts,
    st.floats(0, 60),
)
def test_any_observation_has_plain_evidence_and_a_flag_that_agrees(state, past, code, out, silent):
    observation = seen(state, *past * 3, running=code, output=out, silent=silent, elapsed=60)
    diagnosis = diagnose(observation)
    assert diagnosis.evidence
    assert not any(has_hidden(line) or "\n" in line for line in diagnosis.evidence)
    assert flag(observation) in (None, diagnosis.verdict)


@pytest.mark.parametrize("state", ["running", "thinking"])
def test_a_fix_after_a_failed_block_reaches_a_model_call_that_has_begun_meanwhile(state):
    assert diagnose(seen(state, OOM)).fix.action == "interrupt"


@pytest.mark.parametrize("case", CASES)
def test_an_outside_task_is_offered_nothing_that_needs_a_team(case):
    observation = CASES[case][0]
    spec = observation.task.spec.model_copy(update=OUTSIDE)
    outside = observation.task.model_copy(update={"spec": spec, "question": None})
    diagnosis = diagnose(observation.model_copy(update={"task": outside}))
    assert not {"say", "resume", "retry", "fork"} & {act.kind for act in diagnosis.advice.acts}
    assert not (diagnosis.fix and (diagnosis.fix.say or diagnosis.fix.action == "resume"))
