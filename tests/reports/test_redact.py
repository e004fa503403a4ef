from pathlib import Path

import pytest

from sandtower.core import events as ev
from sandtower.core.requests import AuditEntry
from sandtower.core.spec import GradingSpec, HostCode, Mount, SandboxSpec, TaskSpec
from sandtower.reports.redact import Redactor
from sandtower.settings.home import Home

MOUNTS = (Mount(source="/srv/big data", target="/data"), Mount(source="/vault", target="/mnt/v"))
SPEC = TaskSpec(
    prompt="",
    inputs=("/srv/acme/sales.csv", "/tmp/x.csv"),
    team=HostCode(target="team:make", folder="/opt/teams"),
    sandbox=SandboxSpec(mounts=MOUNTS),
    grading=GradingSpec(check="pytest", check_inputs=("/srv/exams/test_a.py",)),
)


@pytest.fixture
def redact(monkeypatch):
    monkeypatch.setenv("HOME", "/root")
    return Redactor(SPEC, Home.at(Path("/srv/tower")))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Read /srv/acme/sales.csv.", "Read …/sales.csv."),
        ("/srv/acme/other and /opt/teams/team.py", "…/other and …/team.py"),
        ("/srv/exams/test_a.py, /srv/exams/b", "…/test_a.py, …/b"),
        ("ls '/srv/big data/a'", "ls '/data/a'"),
        ("/srv/tower/journal.db, /root/notes", "…/journal.db, ~/notes"),
        ("/tmp/scratch /usr/lib/a.py /workspace/root /srv/acme2", None),
    ],
)
def test_agent_text_loses_only_the_paths_that_the_task_uses(redact, text, expected):
    event = ev.Replied(agent="a", text=text, seconds=0, tokens_in=0, tokens_out=0, cost=0)
    assert redact.model(event).text == (expected or text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in /usr/lib/python/a.py, line 3", "in …/a.py, line 3"),
        ("No such file: '/var/my files/b c.txt'", "No such file: '…/b c.txt'"),
        ("at unix:///run/user/7/docker.sock", "at unix://…/docker.sock"),
        ("in /root/clients/acme/a.py", "in …/a.py"),
        ("/vault:/mnt/v:ro", "/mnt/v:/mnt/v:ro"),
        ("/workspace/a/b /dev/shm /tmp /data/a https://example.com/v1/chat 1/2/3", None),
    ],
)
def test_the_hosts_text_loses_every_host_path(redact, text, expected):
    assert redact.model(ev.Noted(text=text)).text == (expected or text)
    retry = ev.Retrying(attempt=1, attempts=2, wait=0, cause=text)
    assert redact.model(retry).cause == (expected or text)
    applied = ev.Intervened(action="apply", text=text, by="me")
    assert redact.model(applied).text == (expected or text)
    fields = {"task": "t", "task_name": "t", "sha256": "", "decision": None, "by": "me", "at": 0}
    entry = AuditEntry(kind="apply", content=text, **fields)
    assert redact.model(entry).content == (expected or text)
