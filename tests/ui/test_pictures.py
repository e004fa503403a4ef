"""Charts and rendered answers, in the real console."""

import asyncio
import io
import os
import re
import stat
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from sandtower.core import events as ev
from sandtower.core.blocks import Block
from sandtower.core.pictures import Picture
from sandtower.core.readings import Peaks
from sandtower.protocol import commands as cmd
from sandtower.ui.draw.line import plain
from sandtower.ui.state import pictures as loading
from sandtower.ui.state.transcript import LoadedTranscript
from sandtower.ui.widgets.pager import text_of
from tests.support.endpoint import python, shell
from tests.support.images import bomb, draws, encoded, line_chart
from tests.support.operator import console

BARS = """import matplotlib.pyplot as plt
plt.bar(["east", "west"], [1, 2], color="{}")
plt.savefig("sales.png", metadata={{"Source": "from the sandbox"}})"""
ANSWER = "## Result\n\n| Region | Total |\n|---|--:|\n| west | **2** |"
RED, GREEN, BLUE = "#cc0000", "#00aa00", "#0000cc"


@pytest.fixture(autouse=True)
def colourful(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.setenv("TERM", "xterm-256color")


@pytest.fixture
def viewer(tmp_path, monkeypatch):
    """A stand-in on PATH, which notes the file that it is given."""
    noted = tmp_path / "opened"
    program = tmp_path / ("open" if sys.platform == "darwin" else "xdg-open")
    program.write_text(f'#!/bin/sh\necho noise; echo noise >&2; echo "$@" > {noted}\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("DISPLAY", ":stand-in")
    for name in ("SSH_CONNECTION", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    return noted


async def opened(operator, viewer):
    await operator.press("v")
    await operator.until(lambda: viewer.exists() and viewer.read_text(), "the viewer")
    path = Path(viewer.read_text().strip())
    viewer.unlink()
    return path


def backgrounds(operator):
    strips = operator.app.screen._compositor.render_strips()
    styles = (segment.style for strip in strips for segment in strip)
    return {style.bgcolor.get_truecolor().hex for style in styles if style and style.bgcolor}


async def sees_colour(operator, colour):
    await operator.until(lambda: colour in backgrounds(operator), f"a chart in {colour}")


async def test_an_operator_sees_each_chart_between_approvals(tower, viewer, capfd):
    steps = python(BARS.format(RED)), python(BARS.format(GREEN)), ANSWER
    task = await tower.start(*steps, approve="ask")
    async with console(tower.home, (80, 24)) as operator:
        await tower.request(task)
        await operator.press("3")
        await operator.armed()
        await operator.press("y")
        await operator.sees(GREEN, "I 1 chart")
        await operator.armed()
        await operator.press("I")
        await sees_colour(operator, RED)
        await operator.press("escape")
        await operator.armed()
        await operator.press("y")
        await tower.ended(task)

        await operator.press("2")
        await operator.sees("Region │ Total", "west   │     2", "v full size", "I 2 charts")
        assert "##" not in operator.screen
        await sees_colour(operator, GREEN)
        path = await opened(operator, viewer)
        assert (path.name, stat.S_IMODE(path.parent.stat().st_mode)) == ("image-1.png", 0o700)
        assert b"from the sandbox" not in path.read_bytes()
        assert Image.open(io.BytesIO(path.read_bytes())).size == (640, 480)

        await operator.press("g", "pagedown")  # The file was overwritten, and its picture stays.
        await sees_colour(operator, RED)
        await operator.press("I")
        await operator.sees("2 of 2")
        await operator.press("k")
        await operator.sees("1 of 2")
        await sees_colour(operator, RED)

        await operator.press("escape", "]", "]", "]")
        await operator.sees("/workspace/", "v view")
        assert (await opened(operator, viewer)).name == "image-2.png"
        await operator.press("enter")
        await sees_colour(operator, GREEN)
    assert not path.parent.exists()
    assert "noise" not in "".join(capfd.readouterr())
    assert tower.cli("logs", task).stdout.count("image: sales.png") == 2


async def test_what_cannot_be_drawn_gets_a_line(memory_tower, memory):
    chart, lost = encoded(line_chart()), encoded(line_chart(RED))
    files = {
        "bomb.png": bomb(16_000),
        "cut.png": chart[:200],
        "huge.jpg": bytes(17 << 20),
        "lost.png": lost,
        "text\x1b[2J.gif": b"words",
    }
    task = await draws(memory_tower, memory, files)
    first = (await memory_tower.events(task, "checkpoint"))[0]
    (memory_tower.home.store / "blobs" / first.pictures[3].blob).unlink()
    async with console(memory_tower.home, (200, 50)) as operator:
        await operator.sees(
            "too large to show: 16,000 by 16,000",
            "cut short or damaged",
            "the limit is 16M",
            "The store no longer has this image.",
            "text<U+001B>[2J.gif  5B  It is not a PNG",
        )


async def test_only_pictures_near_the_view_are_loaded_and_nothing_jumps(
    memory_tower, memory, monkeypatch
):
    turns = [
        {f"{turn}-{n}.png": encoded(line_chart(paper=(0, turn, n))) for n in range(12)}
        for turn in range(3)
    ]
    turns[-1]["2-11.png"] = encoded(line_chart(paper=BLUE, size=(900, 300)))
    await draws(memory_tower, memory, *turns)
    read, go_on, real = [], asyncio.Event(), loading.read_picture

    async def slowly(connection, picture):
        read.append(picture.path)
        await go_on.wait()
        return await real(connection, picture)

    monkeypatch.setattr(loading, "read_picture", slowly)
    async with console(memory_tower.home) as operator:
        await operator.sees("2-11.png", "Done.")
        before = list(operator.main.tab.viewport.shown)
        go_on.set()
        await sees_colour(operator, BLUE)
        await operator.until(lambda: not operator.main.tab.loader.pictures._working, "the rest")
        assert operator.main.tab.viewport.shown == before
        assert read[0] == "2-11.png"
        assert len(read) == len(set(read)) <= 14


def test_a_chart_stays_with_its_code_when_the_next_reply_beats_the_checkpoint():
    block = Block(language="sh", code="", outcome="ok", exit_code=0, output="drawn")
    reply = "\n".join(f"line {n}" for n in range(9))
    picture = Picture(path="a.png", blob="", size=1)
    transcript = LoadedTranscript(SimpleNamespace(with_keys=lambda event: event), "t")
    viewport = transcript.viewport

    def view(event):
        transcript._add(event)
        viewport.sections = list(transcript.layout.sections)
        return list(map(plain, viewport.view(40, 2)))

    view(ev.BlockFinished(seq=1, request="1", block=block))
    usage = {"tokens_in": None, "tokens_out": None, "cost": None}
    view(ev.Replied(seq=2, agent="coder", text=reply, seconds=1, **usage))
    viewport.move(-3)
    saved = ev.Checkpointed(
        seq=3, turn=1, snapshot="", pictures=(picture,), worked=0, peaks=Peaks()
    )
    assert view(saved) == ["  line 4", "  line 5"]
    assert "drawn\na.png\n\ncoder" in text_of(viewport.sections)


async def test_a_picture_is_named_once_though_a_client_took_a_snapshot_first(memory_tower):
    task = await memory_tower.start(
        shell("echo x > a.png; echo drawn; sleep 600"), shell("echo y > b.txt"), "Done."
    )
    await memory_tower.printed(task, "drawn")
    await memory_tower.call(cmd.HoldFiles(task=task))
    await memory_tower.call(cmd.Interrupt(task=task))
    await memory_tower.ended(task)
    events = await memory_tower.events(task, "checkpoint")
    assert [(event.turn, one.path) for event in events for one in event.pictures] == [(1, "a.png")]


async def test_with_no_colour_and_no_desktop(memory_tower, memory, viewer, monkeypatch, tmp_path):
    await draws(memory_tower, memory, {"a.png": encoded(line_chart())})
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stale = tmp_path / "sandtower-view-99999999-x"
    stale.mkdir()
    async with console(memory_tower.home, (80, 24)) as operator:
        await operator.press("2")
        await operator.until(lambda: re.search("[\u2801-\u28ff]", operator.screen), "dots")
        await opened(operator, viewer)
        assert not stale.exists()

        for program in tmp_path.glob("*open"):
            program.write_text("#!/bin/sh\nexit 3\n")
        await operator.press("I")
        await operator.sees("esc close")
        await operator.press("v")
        await operator.sees("could not open it, and exited 3")

        monkeypatch.delenv("DISPLAY")
        monkeypatch.setenv("SSH_CONNECTION", "1")
        await operator.press("v")
        await operator.sees("There is no desktop here", "saves the image")
