"""Progress bars, colours and other terminal codes in what a block prints."""

import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.cli.commands.logs import LogPrinter
from sandtower.core.masking import Masker
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import LiveText
from sandtower.sandbox.runtime.output import Output
from sandtower.sandbox.runtime.screen import LONGEST_LINE
from tests.support.endpoint import python

UP, ERASE, RED, PLAIN = "\x1b[A", "\x1b[K", "\x1b[1;31m", "\x1b[0m"
LINK = "\x1b]8;id=1;https://example.com\x1b\\"


def printed(text, size=1 << 16, secrets={}, limit=1 << 20):  # noqa: B006
    """What is kept, and the live pieces, when `text` arrives `size` bytes at a time."""
    data, live = text.encode(), []
    output = Output(limit, Masker(secrets), live.append)
    for start in range(0, len(data), size):
        output.feed(data[start : start + size])
    return output.finish()[0], live


def watched(pieces):
    text = ""
    for piece in pieces:
        if piece.startswith("\r"):
            text, piece = text[: text.rfind("\n") + 1], piece[1:]
        text += piece
    return text


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("\r 0%\r50%\r100%\nresult\n\r 0%\r100%\n", "100%\nresult\n100%\n"),
        ("a\r\nb\r\r\nc\r", "a\nb\nc"),
        ("abcdef\rXY\n", "XYcdef\n"),
        ("1/2 [=>.]" + "\b" * 9 + "\r2/2 [===]\n", "2/2 [===]\n"),
        ("wait |\b/\b-\bdone\n\b\bx", "wait done\nx"),
        (f"a long frame\r{ERASE}short\n", "short\n"),
        ("a long frame\x1b[2K\x1b[1Gshort\n", "short\n"),
        ("abc\x1b[2D\x1b[1K\x1b[3Cd", "  c d"),
        (f"\rout 0\n\rin 0{UP}\n\rin 9{UP}\n\r    {UP}\rout 1\nresult\n", "out 1\nresult\n"),
        ("\x1b[?25la 1\nb 1\n\x1b[2F\x1b[Ja 2\nb 2\n\x1b[?25h", "a 2\nb 2\n"),
        (f"a\nb\nc\r\x1b[2K{UP}\x1b[2K{UP}\x1b[2Kdone\n", "done\n"),
        (f"\x1b[99Atop\x1b[99B {RED}é{PLAIN}\x1b[38:5:1m\x1b(B\x1b[m", "top é"),
        (f"see {LINK}this\x1b]8;;\x07.", "see this."),
        ("\x1b[2J\x1b]0;title\x07\0\x9b\x1b[3", "\x1b[2J\x1b]0;title\x07\0\x9b\x1b[3"),
        ("\x1b]8;;never closed\nresult", "\x1b]8;;never closed\nresult"),
    ],
)
def test_each_line_is_left_in_its_last_state(text, left, size):
    assert printed(text, size)[0] == left


def drawn(tokens):
    """A terminal that is too simple to be wrong."""
    lines, row, column = [[]], 0, 0
    for token in tokens:
        if token == "\n":
            row, column = row + 1, 0
            lines += [[]] if row == len(lines) else []
        elif token in ("\r", "\b"):
            column = max(column - 1, 0) if token == "\b" else 0
        elif token == UP:
            row = max(row - 1, 0)
        elif token == ERASE:
            del lines[row][column:]
        elif token not in (RED, LINK):
            lines[row] += " " * (column - len(lines[row]))
            lines[row][column : column + 1] = token
            column += 1
    return "\n".join(map("".join, lines))


@given(st.lists(st.sampled_from([*"abé\r\r\n\b", UP, ERASE, RED, LINK])), st.integers(1, 200))
def test_any_codes_cut_anywhere_leave_what_a_terminal_would(tokens, size):
    kept, live = printed("".join(tokens), size)
    assert kept.rstrip() == drawn(tokens).rstrip()
    assert not {"\r", "\b", "\x1b"} & set(watched(live))
    if UP not in tokens:
        assert watched(live) == kept


@pytest.mark.parametrize("size", [7, 5000, 1 << 20])
def test_long_lines_and_many_lines_pass_whole(size):
    text = "".join(f"{n}\n" for n in range(900)) + "x" * (3 * LONGEST_LINE + 5) + "\nend"
    kept, live = printed(f"a\rb\n{text}", size)
    assert kept == watched(live) == f"b\n{text}"


@pytest.mark.parametrize("frame", ["\r{}", "\n\r{}" + UP, "\b" * 100 + "{}"])
def test_frames_take_neither_the_kept_bytes_nor_memory(frame):
    frames = frame.format("#" * 100).encode() * 200
    output = Output(1000, Masker({}))
    tracemalloc.start()
    try:
        for _ in range(2):
            output.feed(b"\n\nresult\n")
            for _ in range(20):
                output.feed(frames)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    text, dropped = output.finish()
    assert (text.count("result"), dropped) == (2, 0)
    assert peak < 400_000


@pytest.mark.parametrize("size", [1, 4, 1000])
@pytest.mark.parametrize(
    ("secret", "text"),
    [
        ("SECRET-KEY", f"is SECR{RED}ET-{PLAIN}KEY\n"),
        ("SECRET-KEY", f"is SECR{RED}{ERASE}ET-KEY{PLAIN}{ERASE}\n"),  # as grep colours a match
        ("SECRET-KEY", f"is {LINK}SECRET\x1b]8;;\x07-KEY\n"),
        ("SECRET-KEY", "is SECRET-KEY\rdone\n"),
        ("SECRET-KEY", "is SECRET-KEY\b\b\n"),
        ("SECRET-KEY", "\ris SECRET-KEY 1\ris SECRET-KEY 2\n"),
        ("BEGIN\r\nKEY\r\nEND", "is BEGIN\r\nKEY\r\nEND\r 0%\n"),
        ("mask", "is mask\n"),
    ],
)
def test_no_code_lets_a_secret_out(secret, text, size):
    kept, live = printed(text, size, {"k": secret})
    assert kept.count("asked k]") == 1
    assert (kept + "".join(live)).islower()


def test_a_frame_that_changes_nothing_still_shows_that_the_block_is_alive():
    assert printed("\rbusy" * 3, size=5)[1][:3] == ["busy", "\rbusy", "\rbusy"]


BARS = r"""
import sys, time
def bar(name):
    for step in range(20_001):
        sys.stderr.write(f"\r\x1b[32m{name}\x1b[0m {step // 200:3}%|{'#' * 30}|")
bar("first")
print("\nresult: 42")
bar("second")
while True:
    sys.stderr.write("\rsecond")
    time.sleep(0.02)
"""


async def test_a_result_between_two_progress_bars_reaches_everyone(tower):
    task = await tower.start(python(BARS), "done")
    left = f"first 100%|{'#' * 30}|\nresult: 42\nsecond 100%|{'#' * 30}|"
    await tower.printed(task, "second 100%")
    assert [piece.text for piece in await tower.call(cmd.Watch(tasks=(task,)))] == [left]
    await tower.call(cmd.Interrupt(task=task))
    await tower.reaches(task, "done")
    [block] = await tower.blocks(task)
    assert block.output == f"{left}\nThe operator interrupted the block."


async def test_following_a_log_prints_a_redrawn_line_once_it_is_finished(capsys):
    printer = LogPrinter(None, "task", as_json=False, full=False)
    frames = ["load\n 0%", "load\n50%", "load\n99", "%", "\nresult\n", "load\n99%\nresult\n 1%"]
    for text in frames:
        printer._stream(LiveText(task="task", agent=None, text=text, fresh=text.startswith("load")))
    lines = [line.split()[-1] for line in capsys.readouterr().out.splitlines()]
    assert lines == ["output", "load", "0%", "99%", "result"]


def test_past_the_bound_on_moves_codes_are_dropped_and_returns_still_work():
    flood = "a\b" * 200_001 + "\n"
    kept, _ = printed(f"{flood}1%\r2%\nab\bc{ERASE}\n3%\r4%\r\n5%\r6%")
    assert kept.split("\n")[1:] == ["2%", "abc", "4%", "6%"]
