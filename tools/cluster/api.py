"""The administrator's calls to the API server, where starting kubectl would take too long."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import requests

Object = dict[str, Any]


class AdminApi:
    """Plain blocking calls. They raise the errors of `requests`."""

    def __init__(self, folder: Path, port: int) -> None:
        self._url = f"https://127.0.0.1:{port}"
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = f"{folder}/ca.crt"
        self._session.cert = (f"{folder}/admin.crt", f"{folder}/admin.key")

    def close(self) -> None:
        self._session.close()

    def get(self, path: str, **query: str) -> Object:
        return self._call("GET", path, params=query).json()

    def create(self, path: str, body: Object) -> Object:
        return self._call("POST", path, json=body).json()

    def patch(self, path: str, body: Object) -> None:
        self._call(
            "PATCH", path, json=body, headers={"Content-Type": "application/merge-patch+json"}
        )

    def delete(self, path: str, **query: str) -> None:
        self._call("DELETE", path, params=query)

    def answers(self, path: str) -> bool:
        try:
            self._call("GET", path)
        except requests.RequestException:
            return False
        return True

    @contextlib.contextmanager
    def following(
        self, path: str, handle: Callable[[str, Object], None], **query: str
    ) -> Iterator[None]:
        """Meanwhile, a thread calls `handle` with each change, such as ("ADDED", pod)."""
        newest = 0

        def watch_briefly() -> None:
            nonlocal newest
            if not newest:  # a watch would send these in no order, and may end before the last
                listed = self.get(path, **query)
                for item in listed["items"]:
                    handle("ADDED", item)
                newest = int(listed["metadata"]["resourceVersion"])
            asked = {**query, "watch": "1", "timeoutSeconds": "1", "resourceVersion": newest}
            with self._call("GET", path, params=asked, stream=True) as response:
                for event in map(json.loads, response.iter_lines(chunk_size=None)):
                    if event["type"] == "ERROR":
                        newest = 0  # that version is forgotten, so all objects are sent again
                        return
                    handle(event["type"], event["object"])
                    newest = max(newest, int(event["object"]["metadata"]["resourceVersion"]))

        with repeating(watch_briefly, 0.02):
            yield

    def _call(self, method: str, path: str, **options: Any) -> requests.Response:
        response = self._session.request(method, self._url + path, timeout=120, **options)
        if not response.ok:
            raise requests.HTTPError(f"{method} {path}: {response.text}", response=response)
        return response


@contextlib.contextmanager
def repeating(work: Callable[[], None], pause: float) -> Iterator[None]:
    """Does the work again and again in a thread. It outlasts a restart of the API server."""
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            with contextlib.suppress(requests.RequestException):
                work()
            done.wait(pause)

    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
            thread.result()
