"""The call that asks a model to summarise older turns."""

from collections.abc import Sequence

from sandtower.core.text import clip
from sandtower.models.api import ModelPrompt
from sandtower.models.compaction import size_of
from sandtower.models.messages import SANDTOWER, USER, Message

_INSTRUCTIONS = """\
You summarise an agent's work so far, since its conversation has grown too long. Say what was \
done and found, which files exist, what failed and why, and what is left to do. Keep exact names \
and figures. Do not go on with the task, and write no code. Use at most {words} words."""
_BYTES_IN_A_WORD = 8
_LEAST_OUTPUT = 120


def summary_prompt(
    agent: str, task: str, so_far: str, work: Sequence[Message], room: int, length: int
) -> tuple[ModelPrompt, int]:
    """A call of about `room` bytes for a summary of `length`, and how much of `work` it covers."""
    instructions = _INSTRUCTIONS.format(words=max(length // _BYTES_IN_A_WORD, 20))
    parts = [f"The task:\n{clip(task, room // 6)}"]
    if so_far:
        parts.append(f"The summary so far:\n{clip(so_far, room // 3)}")
    room -= len(instructions) + sum(len(part.encode()) for part in parts)
    lines = _lines(work, max(room, _LEAST_OUTPUT))
    text = "\n\n".join([*parts, "The turns to summarise:", *lines, "Write the summary now."])
    messages = (
        Message(role="system", source=SANDTOWER, text=instructions),
        Message(role="user", source=USER, text=text),
    )
    return ModelPrompt(agent=agent, messages=messages), len(lines)


def _lines(work: Sequence[Message], room: int) -> list[str]:
    """As many messages as fit. The outputs share what the replies leave of the room."""
    outputs = sum(message.is_result for message in work)
    replies = sum(size_of(message) for message in work if not message.is_result)
    share = max((room - replies) // max(outputs, 1) - 16, _LEAST_OUTPUT)
    longest = max(room // 2, _LEAST_OUTPUT)
    lines: list[str] = []
    for message in work:
        text = clip(message.readable, min(share, longest) if message.is_result else longest)
        line = f"{'tool' if message.role == 'tool' else message.source}: {text}"
        room -= len(line.encode()) + 2
        # A tool's result stays with its call.
        if room < 0 and lines and message.role != "tool":
            break
        lines.append(line)
    return lines
