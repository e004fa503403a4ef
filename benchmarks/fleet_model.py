"""The model of `fleet`, in a process of its own. It prints its port, and serves until it is ended.

A prompt that is a block of code gets that block as its reply. Any other gets a reply without end,
whose pieces are numbered, so that a task's live text tells how many of them it has taken in.
Only piece 0 comes at once. A line on stdin sets the rest going, and a second line stops them, at
which the number of the last is printed.
"""

import asyncio
import json
import re
import sys
import time

PIECES_A_SECOND = 20  # of each endless reply
# Replies take turns, since real ones do not arrive in step, and reading many at once is cheaper.
_TURNS = 25
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def _chunk(payload: str) -> bytes:
    event = f"data: {payload}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def _piece(text: str, finish: str | None = None) -> bytes:
    """With the fields that OpenAI sends in each."""
    choice = {"index": 0, "delta": {"content": text}, "logprobs": None, "finish_reason": finish}
    about = {"id": f"chatcmpl-{'0' * 29}", "object": "chat.completion.chunk", "created": 1 << 30}
    about |= {"model": "small", "service_tier": "default", "system_fingerprint": "fp_0123456789"}
    return _chunk(json.dumps({**about, "choices": [choice], "usage": None}))


async def _serve() -> None:
    turns: list[list[asyncio.StreamWriter]] = [[] for _ in range(_TURNS)]

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            head = await reader.readuntil(b"\r\n\r\n")
        except asyncio.IncompleteReadError:  # the caller gave up connecting, and will try again
            writer.close()
            return
        length = int(re.findall(rb"(?i)content-length: (\d+)", head)[0])
        prompt = json.loads(await reader.readexactly(length))["messages"][1]["content"]
        writer.write(_HEAD)
        if prompt.startswith("```"):
            writer.write(_piece(prompt, "stop") + _chunk("[DONE]") + b"0\r\n\r\n")
            writer.close()
        else:
            writer.write(_piece("word0 "))
            min(turns, key=len).append(writer)

    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.readline)
    stop = asyncio.create_task(asyncio.to_thread(sys.stdin.readline))
    due, number = time.monotonic(), 0
    while not stop.done():
        number += 1
        piece = _piece(f"word{number}" + (" " if number % 9 else "\n"))
        for writers in turns:
            due += 1 / (PIECES_A_SECOND * _TURNS)
            await asyncio.sleep(due - time.monotonic())
            for writer in writers:
                if not writer.is_closing():
                    writer.write(piece)
    print(number, flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
