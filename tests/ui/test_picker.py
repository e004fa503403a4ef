"""The list behind the command palette, the themes and the choice of a file."""

import pytest

from tests.support.recording import Recording


def marked(operator):
    """The label of each row that carries the selection's edge."""
    options = operator.app.screen.options
    rows = (options.render_line(y).text for y in range(options.size.height))
    return [row[1:].split("  ")[0] for row in rows if row.startswith("▌")]


def reversed_text(operator):
    options = operator.app.screen.options
    segments = (s for y in range(options.size.height) for s in options.render_line(y))
    return "".join(segment.text for segment in segments if segment.style.reverse)


@pytest.mark.parametrize("colour", [True, False])
async def test_the_row_that_enter_would_choose_is_marked(play, monkeypatch, colour):
    if not colour:
        monkeypatch.setenv("NO_COLOR", "1")
    async with play(Recording()) as operator:
        await operator.press("ctrl+p")
        await operator.sees("type to narrow")
        labels = [choice.label for choice in operator.app.screen.choices]
        assert marked(operator) == [labels[0]]
        await operator.press("down", "down", "down", "up")
        assert marked(operator) == [labels[2]]
        assert reversed_text(operator).count(labels[2]) == (0 if colour else 1)
        await operator.type("quit")
        await operator.misses(labels[2])
        assert marked(operator) == [operator.app.screen.narrow("quit")[0].label]
