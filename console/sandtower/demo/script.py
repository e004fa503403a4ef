"""The scripted model. It keeps no state: each reply follows from the conversation that it is sent.

So a demo task can be resumed, forked or spoken to like any other.
"""

import re
from dataclasses import dataclass, field

from sandtower.core.blocks import Code
from sandtower.core.fences import fence
from sandtower.core.text import one_line
from sandtower.demo.endpoint import ChatServer, Exchange, Json
from sandtower.demo.scenes import SCENES, Scene, ScriptedBlock
from sandtower.demo.tour import ANALYSIS, CLEAN_UP, QUIZ

_KNOWN = (*SCENES, ANALYSIS, CLEAN_UP, *QUIZ)
_PACE = 0.04  # seconds a word
_EDIT_NOTICE_END = "\nIts result:\n"
# What the runner, the operator and Sandtower say in one turn reaches a model as one message.
_SPEAKER = re.compile(r"(?:\A|\n\n)(operator|sandtower): ")
_DENIED = "The block was denied."
_SETBACKS = {
    r"operator interrupted": "The operator interrupted the block.",
    r"block timed out": "The block timed out.",
    r"block failed with|ran out of memory|process limit|disk is full": "The block failed.",
    r"\bdenied\b|did not run": _DENIED,
}


@dataclass
class _Try:
    attempt: ScriptedBlock
    result: str | None = None


@dataclass
class _Story:
    tries: list[_Try] = field(default_factory=list)
    unanswered: list[str] = field(default_factory=list)  # said since the model last spoke


def respond(exchange: Exchange) -> None:
    exchange.reply(compose(exchange.body["messages"]), pace=_PACE)


def compose(messages: list[Json]) -> str:
    prompt = next(message["content"] for message in messages if message["role"] == "user")
    scene = next((scene for scene in _KNOWN if prompt.startswith(scene.prompt)), None)
    if scene is None:
        return "I am the demo's scripted model, and I know only the demo's own questions."
    story = _read(scene, messages)
    told = [f'You said: "{_plain(text)}"\n' for text in story.unanswered]
    if told:
        told.append("A real model would act on that. I can only keep to my script.\n\n")
    return "".join([*told, _next_move(scene, story)])


def _read(scene: Scene, messages: list[Json]) -> _Story:
    story = _Story()
    for message in messages:
        text = message["content"]
        if message["role"] == "assistant":
            story.tries += [_Try(attempt) for attempt in scene.attempts if _code(attempt) in text]
            story.unanswered.clear()
        elif message["role"] == "user":
            result, *signed = _SPEAKER.split(text)
            if story.tries and story.tries[-1].result is None:
                story.tries[-1].result = result.rpartition(_EDIT_NOTICE_END)[2]
            remarks = zip(signed[::2], signed[1::2], strict=True)
            story.unanswered += [said for speaker, said in remarks if speaker == "operator"]
    return story


def _next_move(scene: Scene, story: _Story) -> str:
    if not story.tries:
        return _write(scene.attempts[0].remark, scene.attempts[0])
    attempt, result = story.tries[-1].attempt, story.tries[-1].result or ""
    later = scene.attempts[scene.attempts.index(attempt) + 1 :]
    if found := re.search(f"^{attempt.finding}", result, re.MULTILINE):
        if attempt.answer is None:
            return _write(later[0].remark, later[0])
        table = "\n".join(_plain(line) for line in result.splitlines() if line.startswith("|"))
        return attempt.answer.format(*map(_plain, found.groups()), table=table)
    setback = next((text for sign, text in _SETBACKS.items() if re.search(sign, result)), None)
    if setback is None:
        last_line = _plain(result.strip().rpartition("\n")[2])
        return f"The output is not what my script expects. It ends with: {last_line}"
    if later and attempt.answer is not None:
        return _write(f"{setback} {later[0].remark}", later[0])
    first_try = sum(tried.attempt == attempt for tried in story.tries) == 1
    if story.unanswered or (first_try and setback != _DENIED):
        return _write(f"{setback} I will try it once more.", attempt)
    return f"{setback} My script has no other way, so I have no answer."


def _write(remark: str, attempt: ScriptedBlock) -> str:
    return f"{remark}\n\n{_code(attempt)}"


def _code(attempt: ScriptedBlock) -> str:
    return fence(Code(language=attempt.language, code=attempt.code))


def _plain(text: str) -> str:
    """Quoted text must not open a code fence of its own."""
    return one_line(re.sub(r"`+|~{3,}", "'", text))


def serve() -> str:
    """Answer on loopback for as long as this process lives, and return the URL."""
    return ChatServer(respond).url
