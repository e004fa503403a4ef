"""The address guards, as functions. Nothing here opens a connection or asks a real resolver."""

import asyncio
import ipaddress
import threading

import pytest

from sandtower.egress.addresses import Resolver, is_public
from sandtower.egress.messages import Destination, Rejection
from sandtower.egress.traffic import Traffic
from sandtower.egress.upstream import find_upstream

NEAR = (
    "0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.2 169.254.0.1 172.16.0.1 192.0.0.9 192.168.0.1 198.18.0.1 "
    "224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2001::1 "
    "2002:7f00:1:: fc00::1 fe80::1 fec0::1 ff0e::1"
)
TUNNEL = Destination("api.example.com", 443)


def test_only_the_public_internet_is_public():
    assert not [text for text in NEAR.split() if is_public(ipaddress.ip_address(text))]
    for text in ("11.0.0.1", "172.32.0.1", "2600::1", "64:ff9b::11.0.0.1"):
        assert is_public(ipaddress.ip_address(text))


async def test_answers_are_normalised_and_literals_need_no_lookup():
    answers = {"a.example.com": ["::ffff:10.0.0.1", "10.0.0.1", "fe80::1%eth0"]}
    resolver = Resolver(answers.pop)
    assert list(map(str, await resolver.resolve("a.example.com", 60))) == ["10.0.0.1", "fe80::1"]
    assert list(map(str, await resolver.resolve("10.0.0.2", 60))) == ["10.0.0.2"]
    assert all(address.is_loopback for address in await resolver.resolve("a.localhost", 60))


async def test_hanging_lookups_hold_few_threads_and_none_that_others_need():
    release, asked = threading.Event(), []

    def hang(host):
        asked.append(host)
        release.wait()
        return []

    resolver = Resolver(hang)
    try:
        late = await asyncio.gather(*(resolver.resolve(f"{n}.example", 0.2) for n in range(100)))
        assert not any(late)
        assert len(asked) <= 8
        assert await Resolver(lambda _: ["10.0.0.1"]).resolve("other.example", 60)
        assert await asyncio.to_thread(len, "free") == 4
    finally:
        release.set()


def test_the_upstream_proxy_follows_the_usual_variables():
    environ = {"HTTPS_PROXY": "http://me:p%40ss@tls.example:81", "all_proxy": "any.example:82"}
    upstream = find_upstream(environ, TUNNEL)
    assert (upstream.host, upstream.port) == ("tls.example", 81)
    assert upstream.headers == [(b"Proxy-Authorization", b"Basic bWU6cEBzcw==")]
    assert find_upstream(environ, Destination("example.com", 80, "/")).host == "any.example"
    assert find_upstream({}, TUNNEL) is None


@pytest.mark.parametrize(
    ("no_proxy", "target", "direct"),
    [
        ("*", TUNNEL, True),
        ("localhost, .example.com", TUNNEL, True),
        ("<local>,example.com:443", TUNNEL, True),
        ("example.com:80", TUNNEL, False),
        ("ample.com,10.0.0.0/8", TUNNEL, False),
        ("10.0.0.0/8", Destination("10.1.2.3", 443), True),
    ],
)
def test_no_proxy(no_proxy, target, direct):
    environ = {"https_proxy": "proxy.example:3128", "NO_PROXY": no_proxy}
    assert (find_upstream(environ, target) is None) is direct


@pytest.mark.parametrize("url", ["socks5://me:hunter2@proxy.example", "http://me:hunter2@:x"])
def test_an_unusable_proxy_is_named_without_its_password(url):
    with pytest.raises(Rejection, match="https_proxy") as refusal:
        find_upstream({"https_proxy": url}, TUNNEL)
    assert "hunter2" not in str(refusal.value)


def test_traffic_has_rates_and_keeps_the_largest_transfers():
    now = 0.0
    traffic = Traffic(lambda: now)
    with traffic.connection("big.example", 443) as meter:
        meter.received += 3000
        now = 2.0
        assert [(t.connections, t.receive_rate) for t in traffic.read()] == [(1, 1500)]
    for number in range(500):
        with traffic.connection(f"{number}.example", 443):
            now += 1
    first, *others = traffic.read()
    assert (first.host, first.connections, first.receive_rate) == ("big.example", 0, 0)
    assert len(others) < 200
