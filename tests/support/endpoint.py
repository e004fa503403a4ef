"""The scripted model: a real HTTP endpoint on loopback, with the faults that real ones have."""

import json
import threading

from sandtower.demo.endpoint import ChatServer
from sandtower.models.shaping import RESULTS_SEEN


class Endpoint:
    """Answers each conversation from the script whose key is in its prompt.

    The nth step answers a conversation that holds n replies, so a resumed task carries on. A step
    is a reply's text, a function of the `Exchange` (see the faults below), or a list of those,
    used up one for each call, with the last repeated. Past the last step the model answers with
    the last message it got.
    """

    def __init__(self):
        self.calls = []  # every request's JSON body
        self.closing = threading.Event()
        self._scripts = {}
        self._server = ChatServer(self._respond)
        self.url = self._server.url

    def script(self, key, *steps):
        """Returns `key`, to be used as the prompt."""
        self._scripts[key] = steps
        return key

    def heard(self, key):
        """The messages of the latest call about `key`, as one text."""
        calls = [call for call in self.calls if key in _prompt(call)]
        return "\n".join(str(m.get("content")) for m in calls[-1]["messages"]) if calls else ""

    def hang(self, exchange):
        """A step that never answers."""
        self.closing.wait()

    def close(self):
        self.closing.set()
        self._server.close()

    def _respond(self, exchange):
        self.calls.append(exchange.body)
        messages = exchange.body["messages"]
        keys = [key for key in list(self._scripts) if key in _prompt(exchange.body)]
        steps = self._scripts[max(keys, key=len)] if keys else ()
        turn = sum(map(_is_reply, messages))
        step = steps[turn] if turn < len(steps) else f"Answer: {messages[-1]['content']}"
        if isinstance(step, list):
            step = step.pop(0) if len(step) > 1 else step[0]
        if callable(step):
            step(exchange)
        else:
            exchange.reply(step)


def _is_reply(message):
    return message["role"] == "assistant" and message["content"] != RESULTS_SEEN.text


def _prompt(body):
    return next((m["content"] for m in body["messages"] if m["role"] == "user"), "")


def python(code):
    return f"```python\n{code}\n```"


def shell(code):
    return f"```sh\n{code}\n```"


def status(code, message="scripted fault", **headers):
    """A step that answers with an HTTP error. What is not a text is sent as the whole body."""
    whole = {"error": {"message": message}} if isinstance(message, str) else message

    def step(exchange):
        exchange.send_response(code)
        exchange.send_header("Content-Type", "application/json")
        for name, value in headers.items():
            exchange.send_header(name.replace("_", "-"), str(value))
        exchange.end_headers()
        exchange.wfile.write(json.dumps(whole).encode())

    return step


def body(text, kind="application/json"):
    def step(exchange):
        exchange.send_response(200)
        exchange.send_header("Content-Type", kind)
        exchange.end_headers()
        exchange.wfile.write(text.encode())

    return step


def events(*chunks):
    lines = [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks]
    return body("".join(lines) + "data: [DONE]\n\n", "text/event-stream")


def delta(finish=None, **fields):
    return {"model": "another-name", "choices": [{"delta": fields, "finish_reason": finish}]}


def cut(text):
    """A step whose stream breaks off after `text`."""

    def step(exchange):
        exchange.begin()
        exchange.send_delta({"content": text})

    return step
