"""What an agent's context looks like by the time that it reaches the model."""

from collections.abc import Iterator, Sequence

from sandtower.models.messages import IMAGE, SANDTOWER, USER, Message

_GO_ON = Message(role="user", source=USER, text="Go on.")
RESULTS_SEEN = Message(role="agent", source=SANDTOWER, text="I have the tools' results.")


def alternate(messages: Sequence[Message]) -> tuple[Message, ...]:
    """One system message, then user and assistant in turn, as strict chat templates demand.

    Only an assistant's message follows a tool's result, and no result comes without its call.
    """
    turns: list[Message] = []
    called: set[str] = set()
    for message in messages:
        last = turns[-1].role if turns else None
        if message.role == "agent":
            if last in ("agent", None):
                turns.append(_GO_ON)
            silent = not (message.text.strip() or message.calls)
            turns.append(message.model_copy(update={"text": "(no reply)"}) if silent else message)
            called = {call.id for call in message.calls}
        elif message.role == "tool" and message.call_id in called:
            turns.append(message)
        elif message.role != "system" and message.text:
            called = set()
            if last == "user":
                turns[-1] = _join(turns[-1], _signed(message))
            else:
                if last == "tool":
                    turns.append(RESULTS_SEEN)
                turns.append(_as_user(message) if message.role == "runner" else _signed(message))
    if not turns or turns[-1].role == "agent":
        turns.append(_GO_ON)
    system = "\n\n".join(message.text for message in messages if message.role == "system")
    opening = [Message(role="system", source=SANDTOWER, text=system)] if system else []
    return (*opening, *turns)


def parts_of(message: Message) -> Iterator[tuple[bool, str]]:
    """Its texts and images in order, each with whether it is an image."""
    first, *rest = message.text.split(IMAGE, len(message.images))
    if first:
        yield False, first
    for image, text in zip(message.images, rest, strict=False):
        yield True, image
        if text:
            yield False, text


def _as_user(message: Message, prefix: str = "") -> Message:
    text = prefix + message.text
    return Message(role="user", source=message.source, text=text, images=message.images)


def _signed(message: Message) -> Message:
    """Several speakers share the user's role, so the text says who speaks."""
    return _as_user(message, "" if message.source == USER else f"{message.source}: ")


def _join(first: Message, second: Message) -> Message:
    text = f"{first.text.rstrip()}\n\n{second.text}"
    return first.model_copy(update={"text": text, "images": first.images + second.images})
