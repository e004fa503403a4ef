"""A loopback server that speaks OpenAI's chat protocol, with replies that come from a function."""

import contextlib
import json
import re
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


class Exchange(BaseHTTPRequestHandler):
    """One chat request, and the means to answer it."""

    server: "ChatServer"
    body: Json

    def do_POST(self) -> None:
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with contextlib.suppress(ConnectionError):  # the caller may be interrupted or killed
            self.server.respond(self)

    def log_message(self, *_: Any) -> None:
        pass

    def reply(self, text: str, *, pace: float = 0.0, finish: str = "stop") -> None:
        """Stream `text` a word at a time, `pace` seconds apart."""
        self.begin()
        for word in re.findall(r"\S+\s*|\s+", text) if pace else [text]:
            self.send_delta({"content": word})
            time.sleep(pace)
        self.send_delta({}, finish)
        self.send_usage(text)
        self.end()

    def begin(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()

    def send_delta(self, delta: Json, finish: str | None = None) -> None:
        self._send({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def send_usage(self, text: str) -> None:
        """Counts four characters as a token."""
        read, written = len(json.dumps(self.body["messages"])) // 4, len(text) // 4 + 1
        usage = {"prompt_tokens": read, "completion_tokens": written}
        self._send({"choices": [], "usage": {**usage, "total_tokens": read + written}})

    def end(self) -> None:
        self.wfile.write(b"data: [DONE]\n\n")

    def _send(self, fields: Json) -> None:
        chunk = {"id": "chat", "object": "chat.completion.chunk", "created": int(time.time())}
        line = json.dumps({**chunk, "model": self.body.get("model"), **fields})
        self.wfile.write(f"data: {line}\n\n".encode())


class ChatServer(ThreadingHTTPServer):
    """A chat endpoint on loopback, whose replies come from a function. It serves at once."""

    request_queue_size = 512

    def __init__(self, respond: Callable[[Exchange], None], port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Exchange)
        self.respond = respond
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
