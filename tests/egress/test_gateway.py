"""The relay in a real container, the proxy here, and servers on this machine's loopback."""

import asyncio
import hashlib
import textwrap
from types import SimpleNamespace

import pytest
import pytest_asyncio

from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.core.spec import SandboxSpec
from sandtower.egress.frames import MOST_CONNECTIONS
from sandtower.egress.gateway import Gateway
from sandtower.sandbox.opening import open_sandbox
from sandtower.sandbox.runtime import users
from tests.support.network import ListPolicy, Site
from tests.support.tls import make_certificate
from tests.support.waiting import DEADLINE, eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

PRELUDE = """
import http.client, os, socket, urllib.error, urllib.request
PROXY = ("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2]))

def get(url, **options):
    try:
        return urllib.request.urlopen(url, **options).read().decode().strip()
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode().strip()}"
    except OSError as error:
        return str(error)

def raw(text):
    connection = socket.create_connection(PROXY)
    connection.sendall(text.encode())
    return connection
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sandbox(backend, image, tmp_path_factory):
    owners = tmp_path_factory.mktemp("owners")
    async with open_sandbox(backend, SandboxSpec(), image, task="egress", owners=owners) as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="module")
async def net(sandbox):
    """Names under site.example resolve to loopback, and no others resolve at all."""
    net = SimpleNamespace(policy=ListPolicy(), environ={}, lookups=[], reports=[])

    def lookup(host):
        net.lookups.append(host)
        return ["127.0.0.1"] if host.endswith("site.example") else []

    async def run(source):
        code = Code(language="python", code=PRELUDE + textwrap.dedent(source))
        result = await sandbox.run(code, Stopwatch(DEADLINE))
        assert result.outcome == "ok", result.output
        return result.output.splitlines()

    net.run = run
    with Site() as net.site:
        net.policy.allow.append(net.site.host)
        net.gateway = Gateway(sandbox, net.policy, net.environ, net.reports.append, lookup)
        await net.gateway.start()
        yield net
        await net.gateway.close()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Returns a server's context, and the file that a client must trust."""
    return make_certificate("site.example", tmp_path_factory.mktemp("tls"))


async def test_bytes_arrive_unchanged_both_ways_and_are_counted(net):
    body = bytes(range(251)) * 20_000
    net.site.pages["/big"] = ("text/plain", body)
    output = await net.run(f"""
        body = urllib.request.urlopen("{net.site.url}/big").read()
        print(get("{net.site.url}/", data=body))
    """)
    assert output == [hashlib.sha256(body).hexdigest()]
    await eventually(lambda: not net.gateway.traffic()[0].connections)
    (traffic,) = net.gateway.traffic()
    assert (traffic.host, traffic.port) == ("127.0.0.1", net.site.port)
    assert len(body) < traffic.sent < len(body) + 2000
    assert len(body) < traffic.received < len(body) + 2000


async def test_each_request_on_a_kept_connection_is_checked_whatever_its_host_header(net):
    output = await net.run(f"""
        proxy, ports = http.client.HTTPConnection(*PROXY), set()
        for url, host in [
            ("{net.site.url}/", "other.example"),
            ("{net.site.url}/", "other.example"),
            ("http://other.example/", "{net.site.host}"),
        ]:
            proxy.request("GET", url, headers={{"Host": host}})
            ports.add(proxy.sock.getsockname())
            print(proxy.getresponse().read().decode().strip())
        print(len(ports))
    """)
    refusal = "Sandtower: other.example:80 is blocked: it is not on the list"
    assert output == ["hello", "hello", refusal, "1"]
    assert [headers["Host"] for _, headers in net.site.requests] == [net.site.host] * 2
    assert net.policy.refusals == [("other.example", 80, "it is not on the list")]
    assert not net.lookups


async def test_an_allowed_name_reaches_loopback_only_if_that_address_is_listed(net):
    with Site() as unlisted:
        net.policy.allow += [f"site.example:{port}" for port in (net.site.port, unlisted.port)]
        net.policy.allow.append("unknown.example")
        listed, refused, unknown, garbage = await net.run(f"""
            print(get("http://site.example:{net.site.port}/"))
            print(get("http://site.example:{unlisted.port}/"))
            print(get("http://unknown.example/"))
            print(get("{net.site.url}/garbage"))
        """)
    assert listed == "hello"
    assert refused.startswith("403")
    assert f"allow {unlisted.host} itself" in refused
    assert not unlisted.requests
    assert unknown == "502 Sandtower: Cannot reach unknown.example:80: its name was not found."
    assert garbage.startswith("502")
    assert net.lookups == ["site.example", "site.example", "unknown.example"]


async def test_tls_passes_through_untouched_and_a_refused_tunnel_says_why(net, certificate):
    context, trusted = certificate
    with Site(context) as secure:
        net.policy.allow += [secure.host, f"site.example:{secure.port}"]
        reached, refused = await net.run(f"""
            import ssl
            trust = ssl.create_default_context(cadata={trusted.read_text()!r})
            print(get("https://site.example:{secure.port}/", context=trust))
            print(get("https://other.example/", context=trust))
        """)
    assert reached == "hello"
    assert "403 Sandtower: other.example:443 is blocked: it is not on the list" in refused


async def test_a_server_of_the_tasks_own_answers_on_its_loopback(net):
    output = await net.run("""
        import http.server, threading
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        server.RequestHandlerClass.log_message = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with open("page.txt", "w") as page:
            page.write("mine")
        for host in ("localhost", "127.0.0.1"):
            print(get(f"http://{host}:{server.server_port}/page.txt"))
    """)
    assert output == ["mine", "mine"]
    assert not net.policy.refusals
    assert not net.gateway.traffic()


async def test_a_stalled_download_holds_up_neither_others_nor_memory(net):
    output = await net.run(f"""
        stalled = raw("GET {net.site.url}/endless HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n")
        stalled.recv(1)
        ask = "GET {net.site.url}/ HTTP/1.0\\r\\n\\r\\n"
        crowd = [raw(ask) for _ in range({2 * MOST_CONNECTIONS})]
        answers = 0
        for connection in crowd:
            with connection, connection.makefile() as answer:
                answers += answer.read().endswith("hello")
        print(answers)
    """)
    assert output == [str(2 * MOST_CONNECTIONS)]
    assert net.gateway.traffic()[0].received < 16 * 2**20  # the kernel buffers a few megabytes
    await eventually(net.site.dropped.is_set)


async def test_a_tunnel_carries_early_bytes_and_outlives_a_half_close(net):
    output = await net.run(f"""
        tunnel = raw("CONNECT {net.site.host} HTTP/1.0\\r\\n\\r\\nGET / HTTP/1.0\\r\\n\\r\\n")
        tunnel.shutdown(socket.SHUT_WR)
        print(tunnel.makefile().read())
    """)
    assert (output[0], output[-1]) == ("HTTP/1.1 200 Connected", "hello")


async def test_a_held_request_is_dropped_when_its_client_gives_up(net):
    held = asyncio.get_running_loop().create_future()
    net.policy.admit = lambda *_: held
    await net.run(f'get("{net.site.url}/", timeout=0.2)')
    await eventually(held.cancelled)
    assert not net.site.requests


async def test_the_hosts_own_proxy_is_used_with_its_credentials(net, certificate):
    context, trusted = certificate
    net.policy.allow += ["far.example", f"site.example:{net.site.port}"]
    with Site() as plain, Site(context) as secure:
        net.environ.update(
            http_proxy=f"http://me:secret@{plain.host}",
            HTTPS_PROXY=f"https://me:secret@site.example:{secure.port}",
            SSL_CERT_FILE=str(trusted),
            no_proxy="site.example",
        )
        output = await net.run(f"""
            print(get("http://far.example/page"))
            tunnel = http.client.HTTPConnection(*PROXY)
            tunnel.set_tunnel("far.example", 443)
            tunnel.request("GET", "/inside")
            print(tunnel.getresponse().read().decode())
            print(get("http://site.example:{net.site.port}/direct"))
            print(get("http://other.example/")[:3])
        """)
    assert output == ["hello", "hello", "hello", "403"]
    requests = plain.requests + secure.requests + net.site.requests
    assert [(line, headers["Proxy-Authorization"]) for line, headers in requests] == [
        ("GET http://far.example/page", "Basic bWU6c2VjcmV0"),
        ("CONNECT far.example:443", "Basic bWU6c2VjcmV0"),
        ("GET /inside", None),
        ("GET /direct", None),
    ]


async def test_a_dead_relay_is_reported_and_restarted(net, sandbox, client):
    # As the kernel would when memory is short. No other process runs as this user.
    kill = "for p in /proc/[0-9]*; do [ -O $p -a $p != /proc/$$ ] && kill -9 ${p#/proc/}; done"
    container = client.containers.get(sandbox.name)
    await asyncio.to_thread(container.exec_run, ["sh", "-c", kill], user=str(users.SERVICE.user))
    await eventually(lambda: net.reports)
    assert net.reports[0].startswith("The network relay stopped")

    async def reached():
        return await net.run(f'print(get("{net.site.url}/"))') == ["hello"]

    await eventually(reached)
