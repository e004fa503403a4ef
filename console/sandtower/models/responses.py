"""The Responses API: its request, and its reply. The provider is asked to store nothing."""

from collections.abc import Iterator

from sandtower.core.text import well_formed
from sandtower.models.api import Finish, ModelPrompt, Reply, ReplyPiece
from sandtower.models.faults import BadResponse, Lesson, NotAChat, StreamCut
from sandtower.models.messages import Message, Opaque, ToolCall
from sandtower.models.shaping import parts_of
from sandtower.models.stream import Json, ReplyReader, read_usage

_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}
_ONLY_IN_CHAT = (
    *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "seed", "stop"),
    *("stream_options", "modalities", "audio", "prediction", "web_search_options"),
)
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed")


def responses_request(prompt: ModelPrompt, model: str, lessons: frozenset[Lesson]) -> Json:
    options = prompt.options.items()
    body = {_RENAMED.get(name, name): value for name, value in options if name not in _ONLY_IN_CHAT}
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = {"effort": effort}
        # A summary is all that can be shown of a hosted model's reasoning.
        if effort != "none" and Lesson.NO_SUMMARY not in lessons:
            body["reasoning"]["summary"] = "auto"
    if shape := body.pop("response_format", None):
        body["text"] = {"format": {"type": shape["type"], **shape.get("json_schema", {})}}
    if verbosity := body.pop("verbosity", None):
        body["text"] = {**body.get("text", {}), "verbosity": verbosity}
    if prompt.tools:
        body["tools"] = [{"type": "function", **tool} for tool in prompt.tools]
        body["tool_choice"] = prompt.tool_choice
        if prompt.forced_tool:
            body["tool_choice"] = {"type": "function", "name": prompt.forced_tool}
    if Lesson.NO_ENCRYPTED_REASONING not in lessons:
        body["include"] = ["reasoning.encrypted_content"]
    items = [item for message in prompt.messages for item in _items(message, model, lessons)]
    return {"store": False, **body, "model": model, "input": items}


def _items(message: Message, model: str, lessons: frozenset[Lesson]) -> Iterator[Json]:
    opaque = None if Lesson.NO_OPAQUE in lessons else message.opaque_for(model, "responses")
    if opaque:
        yield from opaque.fields["output"]
    elif message.role == "agent":
        if message.text:
            yield {"type": "message", "role": "assistant", "content": message.text}
        for call in message.calls:
            fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            yield {"type": "function_call", **fields}
    elif message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
    elif message.images:
        parts = [
            {"type": "input_image", "image_url": part, "detail": "auto"}
            if is_image
            else {"type": "input_text", "text": part}
            for is_image, part in parts_of(message)
        ]
        yield {"type": "message", "role": message.role, "content": parts}
    else:
        yield {"type": "message", "role": message.role, "content": message.text}


class ResponsesReader(ReplyReader):
    """Puts a reply together from the events of the Responses API."""

    def __init__(self, agent: str, model: str) -> None:
        super().__init__(agent, model)
        self._items: list[Json] = []
        self._response: Json | None = None

    def _read_event(self, event: Json) -> ReplyPiece:
        kind, delta = event.get("type"), event.get("delta") or ""
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            return self._add(text=delta)
        if kind in _REASONING_DELTAS:
            return self._add(reasoning=delta)
        if kind == "response.reasoning_summary_part.added" and self._reasoning:
            return self._add(reasoning="\n\n")
        if kind == "response.output_item.done":
            self._items.append(dict(event["item"]))
            return ReplyPiece(hidden=1)
        if kind in _ENDS:
            self._read_whole({"status": kind.removeprefix("response."), **event["response"]})
        if "choices" in event:
            raise NotAChat
        return ReplyPiece(hidden=len(delta))

    def _read_whole(self, body: Json) -> None:
        if body.get("error"):
            raise BadResponse(body["error"])
        if "status" not in body and "output" not in body:
            raise NotAChat
        self._response, self.done = body, True
        self._items = list(body.get("output") or self._items)

    def _reply(self) -> Reply:
        response = self._response
        if response is None or response.get("status") in ("failed", "cancelled"):
            raise StreamCut
        parts = [part for item in self._of("message") for part in item.get("content") or ()]
        if parts:
            self._text = ["\n\n".join(map(_words, self._of("message")))]
        if thoughts := [words for item in self._of("reasoning") if (words := _words(item))]:
            self._reasoning = ["\n\n".join(thoughts)]
        calls = [
            ToolCall(
                id=well_formed(item.get("call_id") or ""),
                name=well_formed(item["name"]),
                arguments=well_formed(item.get("arguments") or "{}"),
            )
            for item in self._of("function_call")
        ]
        usage = read_usage(response.get("usage") or {}, "input_tokens", "output_tokens")
        refused = any(part.get("type") == "refusal" for part in parts)
        finish = "refused" if refused else _how_it_ended(response)
        return self._assemble(finish, calls, self._opaque(calls), usage)

    def _opaque(self, calls: list[ToolCall]) -> Opaque:
        """The reply's items as they came, provided that they can stand for it in a later call."""
        # Reasoning that holds only an id points to something that was never stored.
        hollow = any(
            not (item.get("encrypted_content") or item.get("content"))
            for item in self._of("reasoning")
        )
        distinct = len({call.id for call in calls if call.id}) == len(calls)
        whole = self._items and distinct and not hollow and (self._of("message") or not self._text)
        fields = {"output": self._items} if whole else {}
        return Opaque.of(self._model, "responses", fields)

    def _of(self, kind: str) -> list[Json]:
        return [item for item in self._items if item.get("type") == kind]


def _how_it_ended(response: Json) -> Finish:
    if (response.get("status") or "completed") == "completed":
        return "whole"
    reason = (response.get("incomplete_details") or {}).get("reason")
    return "filtered" if reason == "content_filter" else "cut"


def _words(item: Json) -> str:
    if summary := item.get("summary"):
        return "\n\n".join(part["text"] for part in summary)
    return "".join(p.get("text") or p.get("refusal") or "" for p in item.get("content") or ())
