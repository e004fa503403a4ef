import asyncio
import json

import pytest
from aiohttp import web

from sandtower.core.errors import BackendUnavailable
from sandtower.core.units import KIB, MIB
from sandtower.sandbox.backends.kubernetes.access import server
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal
from tests.support.api_server import cut, silence, status
from tests.support.waiting import eventually, promptly


def process(*messages, then=None, protocol="v5.channel.k8s.io"):
    async def answer(request):
        websocket = web.WebSocketResponse(protocols=[protocol], max_msg_size=128 * KIB)
        await websocket.prepare(request)
        for message in (b"\1", *messages):  # A real server also begins with an empty one.
            await websocket.send_bytes(message)
        if then:
            await then(request, websocket)
        return websocket

    return answer


async def echo(request, websocket):
    async for message in websocket:
        assert message.data[:1] == b"\0"
        await websocket.send_bytes(b"\1" + message.data[1:])


async def deaf(request, websocket):
    request.transport.pause_reading()
    await silence(request)


async def start(fake, api, *messages, **options):
    fake.script.append(process(*messages, **options))
    return await api.execute("pod", "keeper", ["sh", "-c", "a&b= +é", ""])


async def read(stream, size):
    data = b""
    while len(data) < size and (more := await promptly(stream.read())):
        data += more
    return data


async def test_stdout_is_read_and_the_rest_is_a_complaint(fake, api):
    failure = json.dumps({"status": "Failure", "message": "exit code 3"}).encode()
    fake.script = [status(429, **{"Retry-After": "0"})]
    stream = await start(fake, api, b"\1a", b"\2" + b"e" * 2000, b"", b"\1b", b"\3" + failure)
    assert await read(stream, 99) == b"ab"
    assert await stream.read() == b""
    assert stream.complaint == (b"e" * 2000 + b"\nexit code 3")[-KIB:]
    await stream.write(b"dropped")
    request = fake.seen[-1].request
    assert request.path == "/api/v1/namespaces/default/pods/pod/exec"
    assert request.query.getall("command") == ["sh", "-c", "a&b= +é", ""]
    assert "tty" not in request.query
    assert "Sec-WebSocket-Extensions" not in request.headers


async def test_writes_arrive_whole_and_in_order_even_if_one_is_cancelled(fake, api):
    stream = await start(fake, api, then=echo)
    parts = [b"a" * MIB, b"b", b"c" * MIB]
    writes = [asyncio.create_task(stream.write(part)) for part in parts]
    first = await stream.read()
    writes[2].cancel()
    assert first + await read(stream, 2 * MIB + 1 - len(first)) == b"".join(parts)


async def test_a_cancelled_read_loses_nothing(fake, api):
    stream = await start(fake, api, then=echo)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(stream.read(), 0.01)
    await stream.write(b"later")
    assert await stream.read() == b"later"


async def test_a_cut_is_an_end(fake, api):
    stream = await start(fake, api, then=echo)
    await cut(fake.seen[-1].request)
    await stream.write(bytes(MIB))
    assert await promptly(stream.read()) == b""


async def test_what_was_written_before_a_close_arrives(fake, api):
    got = []

    async def collect(request, websocket):
        got.append([message.data async for message in websocket])

    stream = await start(fake, api, then=collect)
    await stream.write(b"last")
    stream.close()
    assert await eventually(lambda: got) == [[b"\0last"]]


@pytest.mark.parametrize("whole_server", [False, True])
async def test_closing_wakes_a_read_and_a_write_that_is_held_back(fake, api, whole_server):
    stream = await start(fake, api, then=deaf)
    reading = asyncio.create_task(stream.read())
    writing = asyncio.create_task(stream.write(bytes(32 * MIB)))
    await api.request("GET", "/")
    assert not writing.done()
    if whole_server:
        await promptly(api.aclose())
    else:
        stream.close()
    assert await promptly(asyncio.gather(reading, writing)) == [b"", None]


async def test_no_pool_limits_the_number_of_open_streams(api):
    assert (await api._credentials.current()).session.connector.limit == 0


async def test_a_refused_exec_keeps_the_servers_words(fake, api):
    fake.script = [status(400, "BadRequest", "container x is not valid")]
    with pytest.raises(ApiRefusal, match="container x is not valid"):
        await api.execute("pod", "x", ["true"])


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (status(500, message="error dialing backend"), "error dialing backend"),
        (status(200), "did not become a WebSocket"),
        (process(protocol="v4.channel.k8s.io"), "does not speak v5"),
    ],
)
async def test_an_exec_that_cannot_start_is_tried_once(fake, api, answer, message):
    fake.script = [answer]
    with pytest.raises(BackendUnavailable, match=message):
        await api.execute("pod", "keeper", ["true"])
    assert len(fake.seen) == 1


async def test_a_handshake_has_a_time_limit(fake, api, monkeypatch):
    monkeypatch.setattr(server, "TRY_SECONDS", 0.05)
    fake.usual = silence
    with pytest.raises(BackendUnavailable, match="did not answer in time"):
        await api.execute("pod", "keeper", ["true"])
