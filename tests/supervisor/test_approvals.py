"""What a decision covers, and what it never does."""

import asyncio
import sys

import pytest

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Adjustment, ApprovalSpec, Limits, NetworkSpec, Rule
from sandtower.core.text import digest
from sandtower.protocol import commands as cmd
from tests.support.endpoint import python, shell
from tests.support.waiting import eventually


async def test_a_decision_needs_the_right_hash_and_counts_once(tower):
    task = await tower.start(shell("echo x >> ran; wc -l < ran"), approve="ask")
    request = await tower.request(task)
    assert request.sha256 == digest(request.content)

    stale = await tower.decide(request.model_copy(update={"sha256": digest("other")}))
    assert "does not match" in stale.problems[0]
    racing = await asyncio.gather(*(tower.decide(request) for _ in range(3)))
    assert sorted(len(reply.decided) for reply in racing) == [0, 0, 1]
    assert all("already approved by" in p for reply in racing for p in reply.problems)

    assert (await tower.ended(task)).answer.split() == ["Answer:", "1"]
    (entry,) = await tower.call(cmd.GetAudit(task=task))
    assert (entry.decision, entry.outcome, entry.sha256) == ("approved", "ok", request.sha256)


async def test_a_denial_and_an_edit_both_reach_the_model(tower):
    steps = python("print('first')"), python("print('second')"), "Finished."
    task = await tower.start(*steps, approve="ask")
    first = await tower.request(task)
    await tower.decide(first, approve=False, reason="too loud")
    second = await tower.request(task)
    assert second.previous == first.content
    await tower.decide(second, edited="print('edited' * 2)\n")

    heard = tower.endpoint.heard((await tower.ended(task)).spec.prompt)
    assert all(text in heard for text in ("too loud", "print('edited' * 2)", "editededited"))
    denied, edited = await tower.blocks(task)
    assert (denied.outcome, edited.code) == ("denied", "print('edited' * 2)\n")
    entry = (await tower.call(cmd.GetAudit(task=task)))[-1]
    assert (entry.original, entry.sha256) == (second.content, digest(edited.code))


async def test_each_block_of_a_reply_is_decided_alone(tower):
    reply = "\n".join(shell(f"echo {word}") for word in ("one", "two", "three"))
    task = await tower.start(reply, approve="ask")
    await tower.decide(first := await tower.request(task))
    await tower.decide(second := await tower.request(task), approve=False)
    await tower.ended(task)
    assert (first.position, second.position) == ((1, 3), (2, 3))
    assert [block.outcome for block in await tower.blocks(task)] == ["ok", "denied"]


async def test_a_kill_withdraws_and_an_expiry_denies(tower):
    killed = await tower.start(python("print(1)"), approve="ask")
    expired = await tower.start(python("print(1)"), approval=ApprovalSpec(expiry=0.3))
    request = await tower.request(killed)
    await tower.call(cmd.Kill(select=cmd.Selection(tasks=(killed,))))
    assert "already withdrawn" in (await tower.decide(request)).problems[0]
    await tower.ended(expired)

    for task, decision in ((killed, "withdrawn"), (expired, "expired")):
        assert await tower.events(task, "block_started") == []
        entries = await tower.call(cmd.GetAudit(task=task))
        assert [entry.decision for entry in entries if entry.kind == "code"] == [decision]


async def test_a_batch_grant_covers_sealed_tasks_until_it_is_revoked(tower):
    prompt = tower.endpoint.script("granted", shell("echo 1"), shell("echo 2"), shell("rm -f x"))
    careful = ApprovalSpec(rules=(Rule(name="careful", action="ask", hints=("delete",)),))
    sealed, sibling, online = await tower.submit(
        tower.spec(prompt, approval=careful),
        tower.spec(prompt, approval=careful),
        tower.spec(prompt, "ask", network=NetworkSpec(mode="ask")),
    )
    requests = [await tower.request(task) for task in (sealed, sibling, online)]
    assert "has a network" in (await tower.decide(requests[2], scope="task")).problems[0]
    await tower.decide(requests[0], scope="batch")

    for task in (sealed, sibling):
        assert "careful" in (await tower.request(task)).why
        assert len(await tower.blocks(task)) == 2
    assert await tower.request(online) == requests[2]
    assert [(await tower.task(t)).grant for t in (sealed, online)] == ["batch", None]

    await tower.call(cmd.Adjust(task=sibling, adjust=Adjustment(network="ask")))
    assert (await tower.task(sibling)).grant is None
    await tower.call(cmd.SetGrant(task=sealed, grant=None))
    assert (await tower.task(sealed)).grant is None
    with pytest.raises(SandtowerError, match="has a network"):
        await tower.call(cmd.SetGrant(task=sibling, grant="task"))


async def test_rules_outrank_auto_and_edits(tower):
    rules = (
        Rule(name="no sockets", action="deny", imports=("socket",)),
        Rule(name="look first", action="ask", imports=("shutil",)),
    )
    steps = python("import socket"), python("import shutil")
    task = await tower.start(*steps, approval=ApprovalSpec(mode="auto", rules=rules))
    request = await tower.request(task)
    assert "no sockets" in (await tower.decide(request, edited="import socket")).problems[0]
    (entry,) = await tower.call(cmd.GetAudit(task=task))
    assert (entry.decision, entry.by) == ("denied", 'rule "no sockets"')


async def test_a_new_rule_is_previewed_saved_and_used(tower):
    task = await tower.start(python("import math"), python("import math; 1"), approve="ask")
    first = await tower.request(task)
    rule = Rule(name="maths", action="allow", imports=("math",))
    await tower.call(cmd.AddRule(rule=rule))
    await tower.decide(first)
    await tower.ended(task)
    assert "maths" in tower.home.config.read_text()
    matched = await tower.call(cmd.PreviewRule(rule=rule))
    assert [entry.by == 'rule "maths"' for entry in matched] == [True, False]


async def test_the_notify_command_gets_the_content_on_stdin(tower, tmp_path):
    copy = "import sys; open(sys.argv[1], 'w').write(sys.stdin.read())"
    notify = (sys.executable, "-c", copy, str(note := tmp_path / "note"))
    task = await tower.start(shell("echo $(id) `id`"), approval=ApprovalSpec(notify=notify))
    request = await tower.request(task)
    await eventually(lambda: note.exists() and note.read_text() == request.content)


async def test_an_oversized_block_is_refused_by_its_limit(tower):
    task = await tower.start(python("x = 1\n" * 12), limits=Limits(code=64))
    assert "limits.code" in (await tower.ended(task)).answer
    assert await tower.events(task, "block_started") == []
