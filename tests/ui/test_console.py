import pytest

from sandtower.client.connection import Connection
from sandtower.client.launch import NotRunning
from sandtower.protocol import commands as cmd
from sandtower.ui.app import Console
from sandtower.ui.launch import crash_report
from tests.support.endpoint import python
from tests.support.operator import console
from tests.support.tower import Tower
from tests.support.waiting import eventually


async def test_a_read_only_console_at_80_by_24_without_colour(tower, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    request = await tower.request(await tower.start(python("print(1)"), approve="ask", name="solo"))
    async with console(tower.home, size=(80, 24), read_only=True) as operator:
        await operator.sees("read-only", "1 APPROVAL", "1 Tasks", "! solo")
        assert "Transcript" not in operator.screen
        assert "new task" not in operator.screen
        for key in "xpNmS":
            await operator.press(key)
            await operator.sees("This console is read-only.")
        await operator.press("3")
        await operator.sees("1 │ print(1)", "1 APPROVAL")
        assert "1 Tasks" not in operator.screen
        await operator.until(lambda: operator.queue.guard.armed, "quiet")
        await operator.press("y")
        await operator.sees("This console is read-only.")
        strips = operator.app.screen._compositor.render_strips()
        styles = {segment.style for strip in strips for segment in strip if segment.style}
        assert all(colour.is_default for s in styles for colour in (s.color, s.bgcolor) if colour)
    assert await tower.call(cmd.ListRequests()) == [request]


async def test_the_palette_help_theme_remapping_and_reconnection(tower):
    tower.home.config.write_text('[keys]\nfleet = "f4"\nkil = "X"\n')
    async with console(tower.home) as operator:
        await operator.sees("f4 fleet", "Did you mean kill?")
        await operator.press("?")
        await operator.sees("Say why the task is where it is")
        await operator.press("escape", "z")
        await operator.misses("Transcript")
        await operator.press("escape", "ctrl+p")
        await operator.type("theme")
        await operator.press("enter")
        await operator.sees("sandtower-light")
        await operator.type("sandtower-l")
        await operator.press("enter")
        await eventually(lambda: "sandtower-light" in tower.home.config.read_text())
        assert Console(tower.home).theme == "sandtower-light"

        await tower.stop()
        await operator.sees("disconnected", "The supervisor has gone")
        with pytest.raises(NotRunning):
            await Connection.open(tower.home, start=False)
        await operator.press("C")
        await operator.sees("slots 0/64")
        await tower.crash()
        await operator.sees("disconnected")
        await tower.call(cmd.SetSlots(slots=3))
        await operator.sees("slots 0/3")


async def test_without_docker_it_says_what_to_do(docker_home, endpoint, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    try:
        async with console(docker_home) as operator:
            await operator.sees("no docker", "DOCKER_HOST", "No tasks yet", "sandtower demo")
            assert "x kill" not in operator.screen
    finally:
        await Tower(docker_home, endpoint).stop()


async def test_a_crash_prints_no_secrets(tower, capsys):
    secret = "sk-" + "hunter2"

    async def fail(key=secret):
        raise ValueError(f"bad key {key}")

    async def crash():
        async with console(tower.home) as operator:
            apps.append(operator.app)
            operator.app.spawn(fail)
            await eventually(lambda: operator.app.crash)

    apps = []
    with pytest.raises(ValueError, match="bad key"):
        await crash()
    printed = crash_report(apps[0].crash) + "".join(capsys.readouterr())
    assert "in fail" in printed
    assert "hunter2" not in printed
