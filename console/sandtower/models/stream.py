"""Reading a response's bytes, whether they are an event stream or one JSON document."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import from_json

from sandtower.core.text import well_formed
from sandtower.models import quirks
from sandtower.models.api import Finish, Reply, ReplyPiece, TokenUsage
from sandtower.models.faults import BadResponse, NotAChat, StreamCut
from sandtower.models.messages import Message, Opaque, ToolCall

Json = dict[str, Any]

_LONGEST_LINE = 64 * 1024 * 1024
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)


class ReplyReader(ABC):
    """Tolerates what compatible servers really send: nulls, missing fields, or no stream at all."""

    def __init__(self, agent: str, model: str) -> None:
        self.done = False
        self._agent, self._model = agent, model
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._rest = bytearray()
        self._plain = bytearray()  # the body, if it turns out not to be an event stream
        self._streamed = False

    def feed(self, data: bytes) -> ReplyPiece:
        self._rest += data
        if len(self._rest) + len(self._plain) > _LONGEST_LINE:
            raise NotAChat
        if b"\n" not in data:
            return ReplyPiece()
        *lines, self._rest = self._rest.split(b"\n")
        pieces = [piece for line in lines if line and (piece := self._read_line(line))]
        if len(pieces) == 1:
            return pieces[0]
        return ReplyPiece(
            "".join(piece.text for piece in pieces),
            "".join(piece.reasoning for piece in pieces),
            sum(piece.hidden for piece in pieces),
        )

    def finish(self) -> Reply:
        self._read_line(self._rest)
        whole_body = not self._streamed and self._plain.strip()
        try:
            if whole_body:
                self._read_whole(_parse(self._plain))
            return self._reply()
        except _MALFORMED as error:
            if whole_body:
                raise NotAChat from error
            raise StreamCut from error

    @abstractmethod
    def _read_event(self, event: Json) -> ReplyPiece: ...

    @abstractmethod
    def _read_whole(self, body: Json) -> None: ...

    @abstractmethod
    def _reply(self) -> Reply: ...

    def _add(self, text: str = "", reasoning: str = "", hidden: int = 0) -> ReplyPiece:
        if not isinstance(text, str) or not isinstance(reasoning, str):
            raise TypeError
        if text:
            self._text.append(text)
        if reasoning:
            self._reasoning.append(reasoning)
        return ReplyPiece(text, reasoning, hidden)

    def _assemble(
        self, finish: Finish, calls: Iterable[ToolCall], opaque: Opaque, usage: TokenUsage | None
    ) -> Reply:
        message = Message(role="agent", source=self._agent, text=well_formed("".join(self._text)))
        if finish == "whole":  # half a call must not be made
            made = _with_distinct_ids(calls)
            needed = opaque.fields or any(call.opaque for call in made)
            more = {"calls": made, "opaque": opaque if needed else None}
            message = message.model_copy(update=more)
        reasoning = well_formed("".join(self._reasoning))
        return Reply(message=message, reasoning=reasoning, finish=finish, usage=usage)

    def _read_line(self, line: bytearray) -> ReplyPiece | None:
        if line.startswith(b"error:"):
            raise BadResponse(line[6:].decode(errors="replace"))
        if not line.startswith(b"data:"):
            if not self._streamed and not line.startswith((b":", b"event:", b"id:", b"retry:")):
                self._plain += line
            return None
        self._streamed = True
        payload = line[5:].strip()
        self.done = self.done or payload == b"[DONE]"
        if not payload or self.done:
            return None
        try:
            return self._read_event(_parse(payload))
        except _MALFORMED as error:
            raise StreamCut from error


def read_usage(usage: Mapping[str, Any], read_name: str, written_name: str) -> TokenUsage | None:
    read, written = _count(usage, read_name), usage.get(written_name)
    if not read or not isinstance(written, int) or written < 0:
        return None
    details = usage.get(f"{read_name}_details")
    counts = {**usage, **(details if isinstance(details, dict) else {})}
    return TokenUsage(
        read=read,
        # Some count the reasoning only in the total.
        written=max(written, _count(usage, "total_tokens") - read),
        cache_read=_count(counts, *quirks.CACHE_READ_COUNTS),
        cache_written=_count(counts, *quirks.CACHE_WRITE_COUNTS),
    )


def _count(counts: Mapping[str, Any], *names: str) -> int:
    return max([0, *(counts[name] for name in names if isinstance(counts.get(name), int))])


def _parse(payload: bytearray) -> Json:
    try:
        document = from_json(payload)
    except ValueError:  # the slower parser also takes broken UTF-8 and lone surrogates
        document = json.loads(payload.decode(errors="replace"))
    if isinstance(document, list):
        document = document[0]
    if document.get("error") or "error" in (document.get("object"), document.get("type")):
        raise BadResponse(document.get("error") or document)
    return dict(document)


def _with_distinct_ids(calls: Iterable[ToolCall]) -> tuple[ToolCall, ...]:
    made: dict[str, ToolCall] = {}
    for call in calls:
        if not call.id or call.id in made:
            # Nine letters and digits, which is the strictest rule that any provider has.
            call = call.model_copy(update={"id": secrets.token_hex(5)[:9]})
        made[call.id] = call
    return tuple(made.values())
