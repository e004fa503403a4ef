import asyncio
import contextlib

import h11
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.hosts import normal_host
from sandtower.egress import frames, proxy
from sandtower.egress.addresses import Resolver
from sandtower.egress.messages import Destination, Rejection, answer, forwarded_request, read_target
from sandtower.egress.router import Router
from tests.egress.relays import OPEN, READY, ScriptedRelay, linked
from tests.support.network import ListPolicy
from tests.support.waiting import eventually


def request(target, method="GET", headers=(("Host", "other.example.com"),)):
    return h11.Request(method=method, target=target, headers=list(headers))


@pytest.mark.parametrize(
    ("method", "text", "target"),
    [
        ("GET", "http://example.com", Destination("example.com", 80, "/")),
        ("GET", "HTTP://Example.COM.:8080?a=/b#c", Destination("example.com", 8080, "/?a=/b")),
        ("GET", "http://a.example.com@b.example.com/", Destination("b.example.com", 80, "/")),
        (
            "GET",
            "http://a.example.com/@b.example.com",
            Destination("a.example.com", 80, "/@b.example.com"),
        ),
        ("GET", "http://0x7f.1:8000//x", Destination("127.0.0.1", 8000, "//x")),
        ("CONNECT", "[0::1]:443", Destination("::1", 443)),
    ],
)
def test_the_target_comes_from_the_first_line(method, text, target):
    assert read_target(request(text, method)) == target


@pytest.mark.parametrize(
    ("method", "text"),
    [
        ("GET", "/path"),
        ("GET", "ftp://example.com/"),
        ("GET", "https://example.com/"),
        ("GET", "http:///path"),
        ("GET", "http://a.example.com\\@b.example.com/"),
        ("GET", "http://example.com:99999/"),
        ("CONNECT", "example.com"),
        ("CONNECT", "http://example.com:443"),
    ],
)
def test_an_unclear_target_is_refused(method, text):
    with pytest.raises(Rejection) as refusal:
        read_target(request(text, method))
    assert refusal.value.status == 400


def test_only_headers_for_the_far_end_are_passed_on():
    headers = [
        ("Host", "other.example.com"),
        ("Proxy-Authorization", "Basic eDp5"),
        ("Connection", "X-Hop, Transfer-Encoding"),
        ("X-Hop", "1"),
        ("Content-Length", "3"),
        ("Transfer-Encoding", "chunked"),
        ("X-Kept", "1"),
    ]
    asked = request("http://example.com:81/a", "POST", headers)
    assert forwarded_request(asked, read_target(asked), None).headers.raw_items() == [
        (b"Host", b"example.com:81"),
        (b"Transfer-Encoding", b"chunked"),
        (b"X-Kept", b"1"),
        (b"Connection", b"close"),
    ]


pieces = st.sampled_from(["example.com", "[::1]", "127.1", "80", *":@/\\?#.%[]"])
authorities = st.lists(pieces, min_size=1, max_size=6).map("".join)


@given(authorities)
def test_an_upstream_proxy_is_asked_for_the_very_target_that_was_checked(text):
    asked = request(f"http://{text}")
    with contextlib.suppress(Rejection):
        target = read_target(asked)
        sent = forwarded_request(asked, target, [])
        assert target.host == normal_host(target.host)
        assert sent.target == f"http://{target.authority}{target.path}".encode()
        assert target.path.startswith("/")


@given(st.text())
def test_no_reason_can_add_a_header_to_a_refusal(reason):
    head, *_ = answer(Rejection(403, reason), with_body=True)
    assert h11.Connection(h11.SERVER).send(head).count(b"\n") == len(head.headers) + 2


lines = st.builds(
    lambda start, text: f"{start}{text} HTTP/1.1\r\nHost: a\r\n\r\n".encode(),
    st.sampled_from(["GET http://", "CONNECT ", "HEAD http://", "GET "]),
    st.lists(st.sampled_from(["example.com", ":443", *":@/\\?#."])).map("".join),
)


@given(st.lists(lines | st.binary(min_size=1), min_size=1, max_size=3))
def test_any_bytes_get_a_refusal_and_no_lookup_when_nothing_is_allowed(chunks):
    looked_up = []

    async def check():
        router = Router(ListPolicy(), {}, Resolver(looked_up.append))
        sent = [frames.encode_data(1, chunk) for chunk in chunks]
        relay = ScriptedRelay([READY, OPEN, *sent, frames.encode(frames.EOF, 1)], ends=False)
        served = asyncio.Event()

        async def serve(link, stream):
            await proxy.serve(router, link, stream)
            served.set()

        async with linked(relay, serve), asyncio.timeout(30):
            await served.wait()
            await eventually(lambda: relay.heard)
        return b"".join(frame[3] for frame in relay.heard)

    assert asyncio.run(check()).startswith((b"HTTP/1.1 400 ", b"HTTP/1.1 403 "))
    assert not looked_up
