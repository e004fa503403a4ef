"""Choosing what an agent's calls leave out of its context. Sizes here are in bytes."""

import hashlib
import json
from collections.abc import Iterator, Sequence

from sandtower.core.text import clip
from sandtower.models.api import ModelPrompt
from sandtower.models.memory import Compaction
from sandtower.models.messages import IMAGE, SANDTOWER, USER, Message
from sandtower.models.shaping import alternate

_OVERHEAD = 16  # of a message
_IMAGE_SIZE = 3000
_LEFT_OUT = "[Output left out to save room.]"
_SUMMARY = "Earlier turns are left out to save room. This is a summary of them:\n"
_LEAST_CLIP = 160
_DENIED_REPLY = 200
_SUMMARY_INSTRUCTIONS = """\
You summarise an agent's work so far, since its conversation has grown too long. Say what was \
done and found, which files exist, what failed and why, and what is left to do. Keep exact names \
and figures. Do not go on with the task, and write no code. Use at most {words} words."""
_BYTES_IN_A_WORD = 8
_LEAST_OUTPUT = 120


def size_of(message: Message) -> int:
    calls = sum(len((call.name + call.arguments).encode()) + _OVERHEAD for call in message.calls)
    return len(message.text.encode()) + calls + len(message.images) * _IMAGE_SIZE + _OVERHEAD


def size_of_prompt(prompt: ModelPrompt) -> int:
    tools = len(json.dumps(prompt.tools)) if prompt.tools else 0
    return sum(map(size_of, prompt.messages)) + tools


def digest_of(messages: Sequence[Message]) -> str:
    hashed = hashlib.sha256()
    for message in messages:
        hashed.update(f"{message.role}\0{message.readable}\0".encode())
    return hashed.hexdigest()[:16]


class AgentContext:
    """An agent's whole context, and each smaller form of it that a compaction describes.

    The prompt, the operator's messages and the denials are in every form, word for word.
    """

    def __init__(self, prompt: ModelPrompt, denials: Sequence[str]) -> None:
        self._prompt = prompt
        self._denials = denials
        self.work = [message for message in prompt.messages if _is_work(message)]

    def applicable(self, compaction: Compaction | None) -> Compaction:
        """The compaction, or an empty one if the context no longer begins as it did then."""
        if compaction is None:
            return Compaction()
        if compaction.dropped and compaction.digest != digest_of(self.work[: compaction.dropped]):
            return Compaction()
        return compaction

    def under(self, compaction: Compaction) -> ModelPrompt:
        """The prompt as it is sent under this compaction."""
        messages = alternate(list(self._messages(compaction)))
        return self._prompt.model_copy(update={"messages": messages})

    def size(self, compaction: Compaction) -> int:
        return size_of_prompt(self.under(compaction))

    def least_size(self) -> int:
        """The size of what no compaction can leave out."""
        return self.size(Compaction(summarised=len(self.work)))

    def recent(self, room: int) -> int:
        """Where the work begins that stays whole: the last turns that fit, and at least one."""
        starts = [n for n, message in enumerate(self.work) if message.role in ("agent", "report")]
        start = starts[-1] if starts else 0
        size = sum(map(size_of, self.work[start:]))
        for earlier in reversed(starts[:-1]):
            size += sum(map(size_of, self.work[earlier:start]))
            if size > room:
                break
            start = earlier
        return start

    def dropping(self, compaction: Compaction, count: int) -> Compaction:
        count = max(count, compaction.dropped)
        digest = digest_of(self.work[:count]) if count else ""
        return compaction.model_copy(update={"dropped": count, "digest": digest})

    def clipping(self, compaction: Compaction, size: int) -> Compaction:
        """With the longest messages shortened just enough for the whole to fit into `size`."""

        def at(limit: int) -> Compaction:
            return compaction.model_copy(update={"clipped": len(self.work), "clip": limit})

        fits, too_large = _LEAST_CLIP, max(size, _LEAST_CLIP)
        while too_large - fits > 32:
            middle = (fits + too_large) // 2
            if self.size(at(middle)) <= size:
                fits = middle
            else:
                too_large = middle
        return at(fits)

    def count_changes(self, old: Compaction, new: Compaction) -> tuple[int, int]:
        """How many more outputs `new` leaves out, and how many more messages it shortens."""
        dropped = clipped = 0
        for place in range(new.summarised, len(self.work)):
            was, now = self._shortened(place, old), self._shortened(place, new)
            if size_of(now) >= size_of(was):
                continue
            if self._is_dropped(place, new):
                dropped += 1
            else:
                clipped += 1
        return dropped, clipped

    def _messages(self, compaction: Compaction) -> Iterator[Message]:
        place = 0
        told: set[str] = set()
        for message in self._prompt.messages:
            if not _is_work(message):
                # Sandtower's own old remarks go with the turns around them.
                stale = message.role == "user" and place < compaction.summarised
                if message.from_a_person or not stale:
                    yield message
                continue
            if place >= compaction.summarised:
                yield self._shortened(place, compaction)
            else:
                yield from self._denials_of(place, told)
                if place + 1 == compaction.summarised:
                    yield _remark(_SUMMARY + compaction.summary)
            place += 1

    def _denials_of(self, place: int, told: set[str]) -> Iterator[Message]:
        for denial in self._denials_in(self.work[place]):
            if denial not in told:
                told.add(denial)
                earlier = (self.work[before] for before in range(place - 1, -1, -1))
                asked = next((m.readable for m in earlier if m.role in ("agent", "report")), "")
                yield _remark(f"An earlier reply held:\n{clip(asked, _DENIED_REPLY)}\n{denial}")

    def _denials_in(self, message: Message) -> list[str]:
        if message.role == "agent":
            return []
        return [denial for denial in self._denials if denial in message.text]

    def _is_dropped(self, place: int, compaction: Compaction) -> bool:
        return place < compaction.dropped and self.work[place].is_result

    def _shortened(self, place: int, compaction: Compaction) -> Message:
        message = self.work[place]
        if self._is_dropped(place, compaction):
            text = _LEFT_OUT
        elif place < compaction.clipped and size_of(message) > compaction.clip + _OVERHEAD:
            text = clip(message.text.replace(IMAGE, "[image]"), compaction.clip)
        else:
            return message
        lost = [denial for denial in self._denials_in(message) if denial not in text]
        changes: dict[str, object] = {"text": "\n".join([text, *lost]), "images": ()}
        if message.role == "agent":
            changes |= _without_long_calls(message, compaction.clip)
        shortened = message.model_copy(update=changes)
        return shortened if size_of(shortened) < size_of(message) else message


def _without_long_calls(message: Message, limit: int) -> dict[str, object]:
    """Arguments must stay JSON, and a provider's own record of the reply would undo the cut."""
    calls = tuple(
        call.model_copy(update={"arguments": "{}"}) if len(call.arguments) > limit else call
        for call in message.calls
    )
    replayed = message.opaque is not None and message.opaque.api == "responses"
    return {"calls": calls, "opaque": None if replayed else message.opaque}


def _is_work(message: Message) -> bool:
    return message.role not in ("system", "user")


def _remark(text: str) -> Message:
    return Message(role="user", source=SANDTOWER, text=text)


def summary_prompt(
    agent: str, task: str, so_far: str, work: Sequence[Message], room: int, length: int
) -> tuple[ModelPrompt, int]:
    """A call of about `room` bytes for a summary of `length`, and how much of `work` it covers."""
    instructions = _SUMMARY_INSTRUCTIONS.format(words=max(length // _BYTES_IN_A_WORD, 20))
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
