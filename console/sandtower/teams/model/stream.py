"""One streamed chat completion, put together from the bytes of the response."""

import json
from typing import Any

from autogen_core import FunctionCall
from autogen_core.models import CreateResult, FinishReasons, RequestUsage

from sandtower.core.text import well_formed
from sandtower.teams.model.faults import BadResponse, NotAChat, StreamCut

_LONGEST_LINE = 64 * 1024 * 1024
_FINISHES: dict[str, FinishReasons] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "content_filter",
}


class Completion(CreateResult):
    cached_tokens: int = 0


class Assembler:
    """Tolerates what compatible servers really send: nulls, missing fields, or no stream at all."""

    def __init__(self) -> None:
        self.done = False
        self._rest = bytearray()
        self._plain = bytearray()  # the body, if it turns out not to be an event stream
        self._streamed = False
        self._text: list[str] = []
        self._thought: list[str] = []
        self._calls: dict[object, FunctionCall] = {}
        self._finish: str | None = None
        self._usage: dict[str, Any] = {}

    def feed(self, data: bytes) -> str | None:
        """The new text to show, or None if these bytes held no part of the reply."""
        self._rest += data
        if len(self._rest) + len(self._plain) > _LONGEST_LINE:
            raise NotAChat
        if b"\n" not in data:
            return None
        *lines, self._rest = self._rest.split(b"\n")
        pieces = [piece for line in lines if (piece := self._read_line(line)) is not None]
        return "".join(pieces) if pieces else None

    def finish(self) -> Completion:
        self._read_line(self._rest)
        if not self._streamed and self._plain.strip():
            self._read_chunk(self._plain, "message", NotAChat)
            if self._finish is None and not self._text:
                raise NotAChat
        elif self._finish in ("error", "abort") or not (self._finish or self.done):
            raise StreamCut
        text = well_formed("".join(self._text))
        reason = _FINISHES.get(self._finish or "", "stop")
        # Half a call must not be made.
        calls = self._finished_calls() if reason == "stop" else []
        read, written = self._usage.get("prompt_tokens"), self._usage.get("completion_tokens")
        if not (isinstance(read, int) and isinstance(written, int) and min(read, written) >= 0):
            read = written = 0
        details = self._usage.get("prompt_tokens_details")
        cached = details.get("cached_tokens") if isinstance(details, dict) else None
        return Completion(
            finish_reason="function_calls" if calls else reason,
            content=calls or text,
            thought=(text if calls else well_formed("".join(self._thought))) or None,
            usage=RequestUsage(read, written),
            cached=False,
            cached_tokens=max(cached, 0) if isinstance(cached, int) else 0,
        )

    def _read_line(self, line: bytearray) -> str | None:
        if line.startswith(b"error:"):  # llama.cpp
            raise BadResponse(line[6:].decode(errors="replace"))
        if not line.startswith(b"data:"):
            if not self._streamed and not line.startswith((b":", b"event:", b"id:", b"retry:")):
                self._plain += line
            return None
        self._streamed = True
        payload = line[5:].strip()
        self.done = self.done or payload == b"[DONE]"
        return self._read_chunk(payload, "delta", StreamCut) if payload and not self.done else None

    def _read_chunk(self, payload: bytearray, key: str, malformed: type[Exception]) -> str:
        try:
            chunk = json.loads(payload.decode(errors="replace"))
            if chunk.get("error") or chunk.get("object") == "error":
                raise BadResponse(chunk.get("error") or chunk)
            self._usage = dict(chunk.get("usage") or self._usage)
            choice = (chunk.get("choices") or [{}])[0]
            self._finish = str(choice.get("finish_reason") or "") or self._finish
            return self._read_delta(choice.get(key) or {})
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise malformed from error

    def _read_delta(self, delta: dict[str, Any]) -> str:
        thought = delta.get("reasoning_content") or delta.get("reasoning") or ""
        text = delta.get("content") or delta.get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part.get("text") or "" for part in text)
        shown: str = "" + thought + text
        if thought:
            self._thought.append(thought)
        if text:
            self._text.append(text)
        for part in delta.get("tool_calls") or ():
            latest = next(reversed(self._calls), 0)
            index = part.get("index", part.get("id") or latest)
            call = self._calls.setdefault(index, FunctionCall("", "", ""))
            function = part.get("function") or {}
            arguments = function.get("arguments") or ""
            call.id = call.id or part.get("id") or ""
            call.name = call.name or function.get("name") or ""
            call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        return shown

    def _finished_calls(self) -> list[FunctionCall]:
        return [
            FunctionCall(
                id=well_formed(str(call.id or f"call_{number}")),
                name=well_formed(str(call.name)),
                arguments=well_formed(call.arguments) or "{}",
            )
            for number, call in enumerate(self._calls.values())
        ]
