"""A model behind a provider's limits: so many calls, a line to stand in, a window, an outage."""

import json
import threading
import time

from sandtower.demo.endpoint import ChatServer
from tests.support.endpoint import status
from tests.support.limits import Unlimited


class Provider:
    """`respond` answers the calls that the limit lets in, `at_once` of them at a time."""

    def __init__(self, respond, limit=None, at_once=10_000):
        self.limit = limit or Unlimited()
        self.answered, self.refused = [], []  # when each such call arrived
        self.last_ended = 0.0
        self._respond = respond
        self._workers = threading.Semaphore(at_once)
        self._lock = threading.Lock()
        self._in_flight = 0
        self._server = ChatServer(self._judge)
        self.url = self._server.url

    def close(self):
        """Connections are refused from now on."""
        self._server.close()

    def reopen(self):
        self._server = ChatServer(self._judge, self._server.server_port)

    def _judge(self, exchange):
        with self._lock:
            now = time.monotonic()
            verdict = self.limit.judge(now, tokens_in(exchange.body), self._in_flight)
            (self.answered if verdict.status == 200 else self.refused).append(now)
            self._in_flight += verdict.status == 200
        if verdict.status != 200:
            status(verdict.status, verdict.words, **verdict.headers)(exchange)
            return
        try:
            with self._workers:
                self._respond(exchange)
        finally:
            with self._lock:
                self._in_flight -= 1
                self.last_ended = time.monotonic()


def tokens_in(body):
    """As the scripted model counts them."""
    return len(json.dumps(body["messages"])) // 4
