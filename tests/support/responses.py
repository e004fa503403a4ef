"""A scripted model that is served by the Responses API, and is as strict as OpenAI's."""

import json

from openai.types.responses import ResponseInputItem, ResponseOutputItem
from pydantic import TypeAdapter

from sandtower.demo.endpoint import ChatServer
from tests.support.endpoint import status

ONLY_RESPONSES = "This model is only supported in v1/responses and not in v1/chat/completions."


def said(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    fields = {"id": "msg", "role": "assistant", "status": "completed", "content": [part]}
    return {"type": "message", **fields}


def thought(summary):
    fields = {"id": "rs", "summary": [{"type": "summary_text", "text": summary}]}
    return {"type": "reasoning", "encrypted_content": f"sealed {summary}", **fields}


def called(call_id, name, **arguments):
    fields = {"call_id": call_id, "name": name, "arguments": json.dumps(arguments)}
    return {"type": "function_call", **fields}


class ResponsesModel:
    """The nth list of items answers a conversation that holds all of the lists before it."""

    def __init__(self, *turns, chat_refusal=ONLY_RESPONSES, ending=None):
        self.calls, self.chat_calls = [], 0
        self.faults = {}  # by the number of the call
        self._turns, self._chat_refusal, self._ending = turns, chat_refusal, ending or {}
        self._server = ChatServer(self._respond)
        self.url = self._server.url

    def close(self):
        self._server.close()

    def _respond(self, exchange):
        if not exchange.path.endswith("/responses"):
            self.chat_calls += 1
            status(400, self._chat_refusal)(exchange)
            return
        self.calls.append(exchange.body)
        if fault := self.faults.get(len(self.calls) - 1):
            fault(exchange)
            return
        given = exchange.body["input"]
        TypeAdapter(list[ResponseInputItem]).validate_python(given)
        items = next(turn for turn in self._turns if not all(item in given for item in turn))
        TypeAdapter(list[ResponseOutputItem]).validate_python(items)
        exchange.begin()
        for item in items:
            for part in item.get("summary", ()):
                _send(exchange, "reasoning_summary_text.delta", delta=part["text"])
            for part in item.get("content", ()):
                _send(exchange, "output_text.delta", delta=part.get("text", ""))
            _send(exchange, "output_item.done", item=item)
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        response = {"status": "completed", "output": items, "usage": usage, **self._ending}
        _send(exchange, response["status"], response=response)


def _send(exchange, kind, **fields):
    data = json.dumps({"type": f"response.{kind}", **fields})
    exchange.wfile.write(f"event: response.{kind}\ndata: {data}\n\n".encode())
