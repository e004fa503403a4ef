"""What the console sends and offers, on a recording whose timing the test chooses."""

import pytest

from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Check, Leftover, Peaks, Receipt
from sandtower.core.spec import Adjustment, Mount, NetworkSpec, SandboxSpec
from sandtower.core.verdicts import Diagnosis, Fix
from sandtower.protocol import commands as cmd
from sandtower.settings.setting import Change
from sandtower.settings.table import SETTINGS
from tests.support.recording import NOW, Recording

WITH_TOKEN = SandboxSpec(env=("FEED_TOKEN",))
WITH_MOUNT = SandboxSpec(mounts=(Mount(source="/srv/payroll", target="/data"),))
NUDGE = Fix(label="tell it to change course", say="Try another way.", as_of=4)


class Scripted(Recording):
    """Answers each kind of command from a list, and keeps what it was sent."""

    def __init__(self, **fields):
        super().__init__()
        self.replies, self.sent = {}, []
        self.start("feed", 60, "Read the feed.", **fields)
        self.run("feed", 9, "download()")

    async def call(self, command):
        if type(command) not in self.replies:
            return await super().call(command)
        self.sent.append(command)
        reply = self.replies[type(command)].pop(0)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def last(self, kind):
        return next((command for command in reversed(self.sent) if isinstance(command, kind)), None)


def offering(fix):
    return Diagnosis(verdict="loop", evidence=(), remedy="Do something.", fix=fix)


@pytest.mark.parametrize("sandbox", [WITH_MOUNT, WITH_TOKEN], ids=["mount", "env"])
async def test_code_that_can_reach_more_is_not_decided_with_its_twins(play, sandbox):
    day = Recording()
    for name, fields in (("one", {}), ("two", {}), ("privileged", {"sandbox": sandbox})):
        day.start(name, 9, "Count.", **fields)
        day.ask(name, 5, "print(1)")
    async with play(day) as operator:
        await operator.sees("3 APPROVALS")
        await operator.press("3")
        await operator.sees("same code in 2 tasks", "1 of 2")
        await operator.until(lambda: operator.queue.group_guard.armed, "the group to arm")
        await operator.press("A")
        await operator.sees("Approved 2 requests.")
    (decision,) = day.decisions
    assert [request.id for request in decision.requests] == ["1", "2"]


async def test_a_fix_for_a_live_task_goes_with_credentials(play, monkeypatch):
    monkeypatch.setenv("FEED_TOKEN", "hunter2")
    day = Scripted(sandbox=WITH_TOKEN)
    day.replies = {cmd.Why: [offering(NUDGE)], cmd.ApplyFix: [None]}
    async with play(day) as operator:
        await operator.sees("download()")
        await operator.press("w")
        await operator.sees(f"f {NUDGE.label}")
        await operator.press("f")
        await operator.sees(f"feed: {NUDGE.label}.")
    sent = day.last(cmd.ApplyFix)
    assert sent.fix == NUDGE
    assert sent.credentials.api_key.get_secret_value() == "unused"
    assert sent.credentials.environ["FEED_TOKEN"].get_secret_value() == "hunter2"


async def test_a_stale_fix_is_refused_in_the_dialog_and_the_next_waits_for_quiet(play):
    resume = Fix(label="resume it", action="resume", as_of=9)
    day = Scripted()
    day.replies = {
        cmd.Why: [offering(NUDGE), offering(resume)],
        cmd.ApplyFix: [SandtowerError("It has moved on.", "stale"), None],
    }
    async with play(day) as operator:
        await operator.sees("download()")
        await operator.press("w")
        await operator.sees(f"f {NUDGE.label}")
        await operator.type("f" * 20)  # held
        await operator.sees("It has moved on.", "Verdict", "f resume it")
        assert day.last(cmd.ApplyFix).fix == NUDGE
        await operator.confirm(key="enter")
        await operator.sees("feed: resume it.")
    assert day.last(cmd.ApplyFix).fix == resume


@pytest.mark.parametrize("exported", [True, False])
async def test_a_message_to_a_live_task_carries_all_credentials_or_none(
    play, monkeypatch, exported
):
    if exported:
        monkeypatch.setenv("FEED_TOKEN", "hunter2")
    day = Scripted(sandbox=WITH_TOKEN)
    day.replies = {cmd.Say: [None]}
    async with play(day) as operator:
        await operator.sees("download()")
        await operator.type("mHurry.")
        await operator.press("enter")
        said = await operator.until(lambda: day.last(cmd.Say), "the message")
    assert said.text == "Hurry."
    if exported:
        assert "FEED_TOKEN" in said.credentials.environ
    else:
        assert said.credentials is None  # The supervisor then refuses to start it again.


@pytest.mark.parametrize("key", ["m", "r"])
async def test_an_ended_task_is_not_started_without_its_variables(play, key):
    day = Scripted(sandbox=WITH_TOKEN)
    day.add("feed", 1, ev.Ended(state="killed", worked=30, peaks=Peaks()))
    async with play(day) as operator:
        await operator.sees("■ killed")
        await operator.press(key)
        await operator.sees("FEED_TOKEN is not set")


async def test_an_ended_task_is_not_said_to_have_made_no_connections(play):
    day = Scripted(network=NetworkSpec(mode="ask"))
    day.add("feed", 1, ev.Ended(state="killed", worked=30, peaks=Peaks()))
    async with play(day) as operator:
        await operator.sees("■ killed")
        await operator.click("Net ")
        await operator.sees("Traffic is not kept after the end.")


async def test_an_interrupted_task_can_be_killed(play):
    day = Scripted()
    day.add("feed", 1, ev.Ended(state="interrupted", worked=30, peaks=Peaks()))
    day.replies = {cmd.Kill: [cmd.Outcome()]}
    async with play(day) as operator:
        await operator.sees("interrupted")
        await operator.press("x")
        await operator.confirm("Kill feed?")
        await operator.until(lambda: day.last(cmd.Kill), "the kill to be sent")


async def test_the_limits_form_holds_every_setting_that_a_live_task_can_change(play):
    live = [key.replace("_", " ") for key, row in SETTINGS.items() if row.change is Change.LIVE]
    async with play(Scripted()) as operator:
        await operator.sees("download()")
        await operator.press("L")
        await operator.sees(*live, "now 1G", "now none")
        first = ("memory", "workspace", "block timeout", "time limit", "max turns", "allow host")
        form = operator.screen.split("Limits of feed")[1]
        assert sorted(first, key=form.index) == list(first)


async def test_only_what_the_back_end_can_do_is_offered(play):
    day = Scripted()
    plain = day.status.backend.model_copy(update={"abilities": ()})
    day.status = day.status.model_copy(update={"backend": plain, "backend_name": "other"})
    day.replies = {cmd.Why: [offering(Fix(label="double it", adjust=Adjustment(memory=2**31)))]}
    async with play(day) as operator:
        await operator.sees("other 27.3", "x kill", "download()")
        assert "p pause" not in operator.screen
        await operator.press("p")
        await operator.sees("This back end cannot pause a sandbox.")
        await operator.press("L")
        await operator.sees("Limits of feed", "max turns")
        assert "memory" not in operator.screen
        await operator.press("escape", "w")
        await operator.sees("Verdict")
        assert "double it" not in operator.screen


async def test_no_hardening_is_claimed_that_the_receipt_does_not_hold(play):
    day = Scripted()
    checks = (Check(setting="user", expected="10001", found="10001", ok=True),)
    receipt = Receipt(image="sandtower", digest="sha256:0", runtime="runc", checks=checks)
    day.add("feed", 1, ev.SandboxReady(container="second", receipt=receipt))
    async with play(day) as operator:
        await operator.sees("✓ verified  non-root", "download()")
        assert "read-only" not in operator.screen
        assert "no caps" not in operator.screen
        await operator.press("]", "]")
        await operator.sees("none  not verified")


async def test_a_leftover_that_is_left_alone_names_the_back_ends_own_command(play):
    stranger = Leftover(
        container="stray",
        id="stray",
        status="unknown",
        reason="another home made it",
        state="running",
        created=NOW,
        removal_command="engine delete stray",
    )
    day = Scripted()
    day.replies = {cmd.ListLeftovers: [[stranger]] * 9}
    async with play(day) as operator:
        await operator.press("5")
        await operator.sees("? unknown")
        await operator.press("x")
        await operator.sees("run `engine delete stray`")
