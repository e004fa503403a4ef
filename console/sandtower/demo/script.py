"""The scripted model. It keeps no state: each reply follows from the conversation that it is sent.

So a demo task can be resumed, forked or spoken to like any other.
"""

import re
from dataclasses import dataclass, field

from sandtower.core.text import one_line
from sandtower.demo.endpoint import Exchange, Json
from sandtower.demo.scenes import SCENES, Attempt, Scene

_PACE = 0.04  # seconds a word
_FENCE = "```"
_OPERATOR = re.compile(r"The operator says: *(.*)", re.DOTALL)
_SETBACKS = {
    r"operator interrupted": "The operator interrupted the block.",
    r"block timed out": "The block timed out.",
    r"\bdenied\b": "The block was denied.",
    r"block failed with|ran out of memory|process limit|disk is full": "The block failed.",
}


@dataclass
class _Turn:
    reply: str
    results: list[str] = field(default_factory=list)
    said: list[str] = field(default_factory=list)  # by the operator


def respond(exchange: Exchange) -> None:
    exchange.reply(compose(exchange.body["messages"]), pace=_PACE)


def compose(messages: list[Json]) -> str:
    turns = _turns(messages)
    opening = "\n".join(turns[0].results)
    scene = next((scene for scene in SCENES if scene.prompt in opening), None)
    if scene is None:
        return "I am the demo's scripted model, and I know only the demo's own questions."
    heard = "".join(
        f'You said "{_plain(text)}". I am scripted, so I can only keep to my plan.\n\n'
        for text in turns[-1].said
    )
    return heard + _next_move(scene, [turn for turn in turns if _FENCE in turn.reply])


def _turns(messages: list[Json]) -> list[_Turn]:
    """The first turn has no reply, and holds the prompt."""
    turns = [_Turn("")]
    for message in messages:
        text = str(message.get("content") or "")
        if message["role"] == "assistant":
            turns.append(_Turn(text))
        elif message["role"] == "user":
            if said := _OPERATOR.match(text):
                turns[-1].said.append(said[1])
            else:
                turns[-1].results.append(text)
    return turns


def _next_move(scene: Scene, tried: list[_Turn]) -> str:
    if not tried:
        return _write(scene.attempts[0].remark, scene.attempts[0])
    last = tried[-1]
    result = "\n".join(last.results)
    place = next((n for n, a in enumerate(scene.attempts) if a.code in last.reply), 0)
    attempt = scene.attempts[place]
    if not result:
        return _write("That block did not run, so here it is again.", attempt)
    setback = next((text for sign, text in _SETBACKS.items() if re.search(sign, result)), None)
    if found := re.search(f"^{attempt.finding}", result, re.MULTILINE):
        return attempt.answer.format(*map(_plain, found.groups()))
    if setback is None:
        printed = _plain(result.strip().rpartition("\n")[2])
        return f"The code that ran is not what I wrote. Its last line of output was: {printed}"
    if place + 1 < len(scene.attempts):
        following = scene.attempts[place + 1]
        return _write(f"{setback} {following.remark}", following)
    first_try = sum(attempt.code in turn.reply for turn in tried) == 1
    if last.said or (first_try and "denied" not in setback):
        return _write(f"{setback} I will try it once more.", attempt)
    return f"{setback} My script has no other way, so I have no answer."


def _write(remark: str, attempt: Attempt) -> str:
    return f"{remark}\n\n{_FENCE}{attempt.language}\n{attempt.code}\n{_FENCE}"


def _plain(text: str) -> str:
    """Quoted text must not open a code fence of its own."""
    return one_line(text.replace("`", "'"))
