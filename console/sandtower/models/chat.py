"""The Chat Completions API: its request, and its reply."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sandtower.core.text import well_formed
from sandtower.models import quirks
from sandtower.models.api import Finish, ModelPrompt, Reply, ReplyPiece
from sandtower.models.faults import BadResponse, Lesson, NotAChat, StreamCut
from sandtower.models.messages import Message, Opaque, ToolCall
from sandtower.models.opaque import merge_own
from sandtower.models.shaping import parts_of
from sandtower.models.stream import Json, ReplyReader, read_usage

# The standard fields of a message and of a tool call. Any other is the provider's own.
_OF_A_MESSAGE = (
    *("role", "content", "refusal", "tool_calls", "function_call", "annotations", "audio"),
    quirks.SHOWN_REASONING,
)
_OF_A_CALL = ("index", "id", "type", "function")
_LONGEST_CHECKED = 64 * 1024  # arguments that are parsed to see whether they have ended


def chat_request(prompt: ModelPrompt, model: str, lessons: frozenset[Lesson]) -> Json:
    messages = [_message(message, model, lessons) for message in prompt.messages]
    body = {**prompt.options, "model": model, "messages": messages}
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        body["tool_choice"] = prompt.tool_choice
        if prompt.forced_tool:
            body["tool_choice"] = {"type": "function", "function": {"name": prompt.forced_tool}}
        if Lesson.NO_REASONING_WITH_TOOLS in lessons:
            body["reasoning_effort"] = "none"
    else:
        body.pop("parallel_tool_calls", None)
    if Lesson.MAX_COMPLETION_TOKENS in lessons and "max_tokens" in body:
        body["max_completion_tokens"] = body.pop("max_tokens")
    body.pop("stream_options", None)
    if not lessons & {Lesson.UNSTREAMED, Lesson.NO_USAGE_OPTION}:
        body["stream_options"] = {"include_usage": True}
    return body


def _message(message: Message, model: str, lessons: frozenset[Lesson]) -> Json:
    if message.role == "agent":
        return _assistant(message, model, lessons)
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if not message.images:
        return {"role": message.role, "content": message.text}
    parts = [
        {"type": "image_url", "image_url": {"url": part}}
        if is_image
        else {"type": "text", "text": part}
        for is_image, part in parts_of(message)
    ]
    return {"role": message.role, "content": parts}


def _assistant(message: Message, model: str, lessons: frozenset[Lesson]) -> Json:
    opaque = None if Lesson.NO_OPAQUE in lessons else message.opaque_for(model, "chat")
    own = opaque.fields if opaque else {}
    sent = {name: own[name] for name in own if message.calls or name in quirks.ALWAYS_RETURNED}
    if Lesson.RETURN_REASONING in lessons:
        sent[quirks.RETURNED_REASONING] = own.get(quirks.RETURNED_REASONING, "")
    sent |= {"role": "assistant", "content": message.text or None}
    if message.calls:
        unsigned = quirks.STAND_IN_SIGNATURE if Lesson.SIGN_CALLS in lessons else {}
        sent["tool_calls"] = [
            {
                **(call.opaque if opaque else unsigned),
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in message.calls
        ]
    return sent


@dataclass
class _Call:
    id: str
    name: str
    arguments: list[str] = field(default_factory=list)
    size: int = 0
    opaque: Json = field(default_factory=dict)

    @property
    def ended(self) -> bool:
        if not 0 < self.size <= _LONGEST_CHECKED:
            return False
        try:
            return isinstance(json.loads("".join(self.arguments)), dict)
        except ValueError:
            return False


class ChatReader(ReplyReader):
    """Puts a reply together from the chunks of the Chat Completions API."""

    def __init__(self, agent: str, model: str) -> None:
        super().__init__(agent, model)
        self._calls: list[_Call] = []
        self._by_index: dict[object, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._opaque: Json = {}
        self._returns_reasoning = False
        self._refused = False
        self._finish = ""
        self._usage: Json = {}

    def _read_event(self, event: Json) -> ReplyPiece:
        return self._read_chunk(event, "delta")

    def _read_whole(self, body: Json) -> None:
        self._read_chunk(body, "message")
        if not (self._finish or self._text or self._calls):
            raise NotAChat
        self.done = True

    def _reply(self) -> Reply:
        if self._finish in quirks.BROKEN_FINISHES or not (self._finish or self.done):
            raise StreamCut
        calls = (
            ToolCall(
                id=well_formed(call.id),
                name=well_formed(call.name),
                arguments=well_formed("".join(call.arguments)) or "{}",
                opaque=call.opaque,
            )
            for call in self._calls
        )
        if self._returns_reasoning:
            self._opaque[quirks.RETURNED_REASONING] = well_formed("".join(self._reasoning))
        opaque = Opaque.of(self._model, "chat", self._opaque)
        usage = read_usage(self._usage, "prompt_tokens", "completion_tokens")
        return self._assemble(self._how_it_ended(), calls, opaque, usage)

    def _how_it_ended(self) -> Finish:
        if self._refused or self._finish == "refusal":
            return "refused"
        if self._finish.startswith(quirks.FILTER_FINISHES):
            return "filtered"
        return "whole" if self._finish in ("", *quirks.WHOLE_FINISHES) else "cut"

    def _read_chunk(self, chunk: Json, key: str) -> ReplyPiece:
        self._usage = dict(chunk.get("usage") or self._usage)
        choice = (chunk.get("choices") or [{}])[0]
        if choice.get("error"):
            raise BadResponse(choice["error"])
        self._finish = str(choice.get("finish_reason") or "").lower() or self._finish
        delta = choice.get(key) or {}
        self._refused = self._refused or bool(delta.get("refusal"))
        text = delta.get("content") or delta.get("refusal") or ""
        reasoning = delta.get(quirks.RETURNED_REASONING) or delta.get(quirks.SHOWN_REASONING) or ""
        if isinstance(text, list):
            thinking = (inner for part in text for inner in part.get("thinking") or ())
            reasoning += "".join(_texts(thinking))
            text = "".join(_texts(text))
        if isinstance(delta.get(quirks.RETURNED_REASONING), str):
            self._returns_reasoning = True
        hidden = merge_own(self._opaque, delta, (*_OF_A_MESSAGE, quirks.RETURNED_REASONING))
        hidden += sum(map(self._read_call, delta.get("tool_calls") or ()))
        return self._add(text, reasoning, hidden)

    def _read_call(self, part: Json) -> int:
        function = part.get("function") or {}
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call_id, name = str(part.get("id") or ""), str(function.get("name") or "")
        call = self._call_for(part.get("index"), call_id, name, arguments)
        call.id, call.name = call.id or call_id, call.name or name
        self._by_index[part.get("index")] = call
        self._by_index[None] = call  # a piece with no index goes on with the latest call
        if call.id:
            self._by_id[call.id] = call
        if arguments:
            call.arguments.append(arguments)
            call.size += len(arguments)
        return len(call_id + name + arguments) + merge_own(call.opaque, part, _OF_A_CALL)

    def _call_for(self, index: object, call_id: str, name: str, arguments: str) -> _Call:
        """Servers number calls carelessly: all alike, not at all, or anew for each piece."""
        known = self._by_id.get(call_id) if index is None or not name else None
        if known is None or (index in self._by_index and self._by_index[index].id == call_id):
            known = self._by_index.get(index) or (None if name else self._by_index.get(None))
        if known is None:
            return self._begin_call(call_id, name)
        renamed = name and known.name and (name != known.name or call_id not in ("", known.id))
        if renamed or (arguments.startswith("{") and known.ended):
            return self._begin_call(call_id, name or known.name)
        return known

    def _begin_call(self, call_id: str, name: str) -> _Call:
        self._calls.append(_Call(call_id, name))
        return self._calls[-1]


def _texts(parts: Iterator[Any] | list[Any]) -> Iterator[str]:
    return (part if isinstance(part, str) else part.get("text") or "" for part in parts)
