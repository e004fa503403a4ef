import asyncio
import json
import socket

import pytest
import trustme
from aiohttp import web

from sandtower.core.errors import BackendUnavailable
from sandtower.sandbox.backends.kubernetes.access import server
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal
from tests.support.api_server import cut, encoded, silence, status
from tests.support.waiting import eventually, promptly

ADDED = {"type": "ADDED", "object": {"note": "x" * 300_000}}
LINE = json.dumps(ADDED).encode() + b"\n"


def page(text, **options):
    async def answer(request):
        return web.Response(text=text, **options)

    return answer


def stream(*pieces, then=None):
    async def answer(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for piece in pieces:
            await response.write(piece)
        if then:
            await then(request)
        return response

    return answer


async def watched(api, **query):
    return [event async for event in api.watch(api.path("pods"), query)]


async def test_a_call_carries_json_and_brings_the_servers_time(fake, api):
    assert (api.version, api.minor, api.address) == ("v1.34.1-eks-1", 34, fake.url)
    fake.script = [page('{"a": 1}', headers={"Date": "Thu, 01 Jan 1970 00:01:00 GMT"})]
    reply = await api.request("PATCH", api.path("jobs", "j"), {"b": None}, query={"limit": 1})
    assert reply == ({"a": 1}, 60.0)
    [call] = fake.seen
    assert call.request.path_qs == "/apis/batch/v1/namespaces/default/jobs/j?limit=1"
    assert call.request.content_type == "application/strategic-merge-patch+json"
    assert json.loads(call.body) == {"b": None}


async def test_a_server_may_have_a_path_and_another_name(fake):
    await fake.connect(
        cluster={"server": f"{fake.url}/c/1/", "tls-server-name": "cluster.example.com"}
    )
    assert fake.seen[-1].request.path == "/c/1/version"
    with pytest.raises(BackendUnavailable, match=r"not trusted \(Hostname mismatch"):
        await fake.connect(cluster={"tls-server-name": "other.example.com"})


async def test_an_unknown_authority_is_refused_unless_the_kubeconfig_says_otherwise(fake):
    with pytest.raises(BackendUnavailable, match="TLS certificate is not trusted"):
        await fake.connect(cluster={"certificate-authority-data": encoded(trustme.CA().cert_pem)})
    assert fake.seen == []
    unchecked = {"certificate-authority-data": "", "insecure-skip-tls-verify": True}
    assert (await fake.connect(cluster=unchecked)).minor == 34
    with pytest.raises(BackendUnavailable, match="TLS certificate is not trusted"):
        await fake.connect(cluster=unchecked | {"insecure-skip-tls-verify": "false"})


async def test_a_server_or_proxy_that_is_down_is_explained(fake):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        for cluster, message in [
            ({"server": f"https://{host}"}, "connection refused"),
            ({"proxy-url": f"http://me:hush@{host}"}, "the proxy cannot be reached"),
            ({"proxy-url": f"socks5://me:hush@{host}"}, "can use no other kind"),
        ]:
            with pytest.raises(BackendUnavailable, match=message) as caught:
                await fake.connect(cluster=cluster)
            assert "hush" not in str(caught.value)


async def test_calls_go_through_the_kubeconfigs_proxy(fake):
    heads = []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", fake.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        done.set()

    done = asyncio.Event()
    async with await asyncio.start_server(tunnel, "127.0.0.1") as proxy:
        url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        await (await fake.connect(cluster={"proxy-url": url})).aclose()
        await promptly(done.wait())
    assert heads[0].startswith(f"CONNECT 127.0.0.1:{fake.port}".encode())
    assert b"good" not in heads[0]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (page("<html>"), "not a Kubernetes API server"),
        (page("{}"), "not a Kubernetes API server"),
        (status(403), r"would not tell its version \(403"),
        (status(302, Location="/version"), "answered 302"),
    ],
)
async def test_connecting_to_something_else_is_explained(fake, answer, message):
    fake.script = [answer]
    with pytest.raises(BackendUnavailable, match=message):
        await fake.connect()


async def test_a_refusal_is_one_plain_line_and_is_not_tried_again(fake, api):
    fake.script = [status(403, "Forbidden", "exceeded\nquota\x1b")]
    with pytest.raises(ApiRefusal) as caught:
        await api.request("POST", api.path("pods"), {}, patience=60)
    assert (caught.value.status, caught.value.reason) == (403, "Forbidden")
    assert str(caught.value) == "exceeded quota<U+001B>"


async def test_patience_outlasts_errors_cuts_and_silence(fake, api, monkeypatch):
    monkeypatch.setattr(server, "TRY_SECONDS", 0.2)
    fake.script = [status(500), cut, page("<html>", status=502), silence, stream(b"{", then=cut)]
    assert "gitVersion" in (await api.request("POST", "/", {}, patience=60)).body
    assert fake.script == []


@pytest.mark.parametrize("patience", [0, 0.03])
async def test_patience_runs_out(fake, api, patience):
    fake.usual = status(503, message="etcd is down")
    with pytest.raises(BackendUnavailable, match="answered 503: etcd is down"):
        await api.request("GET", "/", patience=patience)
    assert (len(fake.seen) > 1) == bool(patience)


async def test_a_429_is_waited_out_with_no_patience(fake, api):
    fake.script = [status(429, **{"Retry-After": wait}) for wait in ("0", "0.05")]
    await api.request("GET", "/")
    assert fake.seen[2].at - fake.seen[1].at >= 0.05


async def test_a_429_holds_back_all_calls_but_urgent_ones(fake, api):
    fake.script = [status(429, **{"Retry-After": "200"})]
    held = [asyncio.create_task(api.request("GET", "/first"))]
    await eventually(lambda: api._quiet_until)
    others = api.request("GET", "/"), watched(api), api.execute("p", "c", ["true"])
    held += map(asyncio.create_task, others)
    await promptly(api.request("GET", "/urgent", urgent=True))
    assert [call.request.path for call in fake.seen] == ["/first", "/urgent"]
    for task in held:
        task.cancel()
    await asyncio.wait(held)


async def test_calls_and_handshakes_queue_but_urgent_ones_do_not(fake, monkeypatch):
    monkeypatch.setattr(server, "AT_ONCE", 2)
    api = await fake.connect()
    fake.seen.clear()
    released = asyncio.Event()

    async def slow(request):
        await released.wait()
        return await status(404)(request)

    fake.script = [slow] * 4
    calls = [api.request("GET", "/") for _ in range(3)]
    calls += [api.execute("p", "c", ["true"]) for _ in range(3)]
    all_calls = asyncio.gather(*calls, return_exceptions=True)
    await eventually(lambda: not fake.script)
    await promptly(api.request("GET", "/urgent", urgent=True))
    assert len(fake.seen) == 5
    released.set()
    await all_calls
    assert len(fake.seen) == 7


async def test_a_watch_gives_whole_events_until_the_server_ends_it(fake, api):
    fake.script = [status(429, **{"Retry-After": "0"}), stream(LINE[:9], LINE[9:] + LINE, b"\n")]
    assert await watched(api, resourceVersion="7") == [ADDED, ADDED]
    query = {"watch": "true", "timeoutSeconds": "120", "resourceVersion": "7"}
    assert dict(fake.seen[-1].request.query) == query


@pytest.mark.parametrize(
    "answer", [stream(LINE, then=cut), stream(LINE[:9]), stream(LINE, then=silence), status(500)]
)
async def test_a_watch_that_is_cut_does_not_look_ended(fake, api, monkeypatch, answer):
    monkeypatch.setattr(server, "WATCH_GRACE_SECONDS", 0.1)
    fake.script = [answer]
    with pytest.raises(BackendUnavailable):
        await watched(api, timeoutSeconds=0)


async def test_a_watch_that_is_too_old_is_refused_in_either_way(fake, api):
    event = {"type": "ERROR", "object": {"code": 410, "reason": "Expired", "message": "too old"}}
    fake.script = [status(410, "Expired"), stream(json.dumps(event).encode() + b"\n")]
    for _ in range(2):
        with pytest.raises(ApiRefusal) as caught:
            await watched(api)
        assert (caught.value.status, caught.value.reason) == (410, "Expired")


async def test_closing_ends_a_watch_and_refuses_later_calls(fake, api):
    fake.script = [stream(LINE, then=silence)]
    events = api.watch("/", {})
    await anext(events)
    waiting = asyncio.ensure_future(anext(events))
    await api.aclose()
    with pytest.raises(BackendUnavailable):
        await promptly(waiting)
    with pytest.raises(BackendUnavailable, match="closed"):
        await promptly(api.request("GET", "/", patience=600))


async def test_a_server_that_has_just_come_back_is_not_believed_when_it_forbids(fake, api):
    fake.script = [status(403)]
    with pytest.raises(ApiRefusal):
        await api.request("POST", api.path("pods"), {})
    fake.script = [cut, status(403), page('{"made": true}')]
    assert (await api.request("POST", api.path("pods"), {}, patience=60)).body == {"made": True}
