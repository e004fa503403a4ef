import asyncio
import base64
import json
import os
import tempfile
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import psutil
import pytest
import trustme
import yaml
from aiohttp import web

from sandtower.core.errors import BackendUnavailable
from sandtower.sandbox.backends.kubernetes.access import credential_plugin, credentials
from sandtower.sandbox.backends.kubernetes.plugin import locate
from tests.support.api_server import AUTHORITY, encoded, write_kubeconfig
from tests.support.waiting import eventually, promptly

VERSION = "client.authentication.k8s.io/v1"
ALICE, BOB = AUTHORITY.issue_cert("alice.example.com"), AUTHORITY.issue_cert("bob.example.com")


class Plugin:
    """A real script, which notes each run and prints what it was last told to grant."""

    def __init__(self, folder):
        self.folder = folder
        self.user = {"exec": {"command": str(folder / "login"), "apiVersion": VERSION}}
        self.first_do("")
        self.grant(token="good")

    def first_do(self, line):
        script = self.folder / "login"
        note = 'echo "$KUBERNETES_EXEC_INFO" >> runs'
        script.write_text(f"#!/bin/sh\ncd {self.folder}\n{note}\n{line}\ncat grant\n")
        script.chmod(0o700)

    def grant(self, seconds=None, **status):
        if seconds is not None:
            expires = datetime.fromtimestamp(credentials.time.time() + seconds, UTC)
            status["expirationTimestamp"] = expires.isoformat()
        answer = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
        (self.folder / "grant").write_text(json.dumps(answer))

    def grant_certificate(self, leaf, seconds):
        certificate, key = leaf.cert_chain_pems[0].bytes(), leaf.private_key_pem.bytes()
        self.grant(seconds, clientCertificateData=certificate.decode(), clientKeyData=key.decode())

    def runs(self):
        return [json.loads(line) for line in (self.folder / "runs").read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead=0)
    monkeypatch.setattr(
        credentials, "time", SimpleNamespace(time=lambda: time.time() + clock.ahead)
    )
    return clock


async def who(fake, api):
    await api.request("GET", "/version")
    return fake.seen[-1].user


async def becomes(fake, api, user):
    async def arrived():
        return await who(fake, api) == user

    await eventually(arrived)


def certificate_user(leaf, key=None):
    return {
        "client-certificate-data": encoded(leaf.cert_chain_pems[0]),
        "client-key-data": encoded((key or leaf).private_key_pem),
    }


@pytest.mark.parametrize("memfd", [True, False])
async def test_an_inline_key_is_left_in_no_file(fake, tmp_path, monkeypatch, memfd):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if not memfd:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    api = await fake.connect(certificate_user(ALICE))
    assert await who(fake, api) == "alice.example.com"
    assert os.listdir(tmp_path) == ["kube"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (certificate_user(ALICE, key=BOB), "Cannot load the certificates .*KEY_VALUES_MISMATCH"),
        (certificate_user(ALICE) | {"client-key-data": ""}, "no client-key"),
        (certificate_user(ALICE) | {"client-key-data": "?"}, "client-key-data is not base64"),
        (certificate_user(ALICE) | {"client-key-data": "RU5DUllQVEVE"}, "locked with a password"),
        ({"tokenFile": "gone"}, "token file .*/kube/gone: No such file"),
        ({"token": "two\nlines"}, "line break"),
        ({"token": "good", "as": "two\nlines"}, "line break"),
        ({"token": "bad"}, r"does not accept your credentials \(401\)"),
        ({"auth-provider": {"name": "gcp"}}, "'gcp', which Kubernetes has removed"),
        ({"auth-provider": {"name": "oidc"}}, "has no refresh-token"),
    ],
)
async def test_bad_credentials_are_explained(fake, user, message):
    with pytest.raises(BackendUnavailable, match=message):
        await fake.connect(user)


async def test_a_token_file_is_read_again_in_time_and_after_a_401(fake, tmp_path, clock):
    file = tmp_path / "token"
    file.write_text("good\n")
    api = await fake.connect({"tokenFile": str(file), "token": "outranked"})
    fake.tokens.add("second")
    file.write_text("second")
    clock.ahead = 61
    await becomes(fake, api, "second")
    assert all(call.user for call in fake.seen)
    fake.tokens = {"third"}
    file.write_text("third")
    assert await who(fake, api) == "third"


async def test_a_new_login_in_the_kubeconfig_is_used_only_for_the_same_server(fake, api):
    fake.tokens = {"second"}
    write_kubeconfig(fake.kubeconfig, {"server": "https://127.0.0.1:1"}, {"token": "second"})
    with pytest.raises(BackendUnavailable, match="401"):
        await who(fake, api)
    fake.target({"token": "second"})
    assert await who(fake, api) == "second"


async def test_an_adopted_target_serves_from_the_next_refresh(fake, api, tmp_path):
    fake.kubeconfig = tmp_path / "later"
    api.adopt(fake.target({"token": "later"}))
    fake.kubeconfig.unlink()
    assert await who(fake, api) == "good"
    fake.tokens = {"later"}
    assert await who(fake, api) == "later"


async def test_a_user_acts_as_whom_the_kubeconfig_says(fake):
    fake.tokens = {"Basic bWU6cHc="}
    await fake.connect({"username": "me", "password": "pw", "as": "low", "as-groups": ["a", "b"]})
    headers = fake.seen[-1].request.headers
    assert (headers["Impersonate-User"], headers.getall("Impersonate-Group")) == ("low", ["a", "b"])


async def test_no_credentials_go_to_a_plain_http_server(fake):
    target = fake.target(cluster={"server": "http://127.0.0.1:1"})
    source = credentials.ClusterCredentials(credentials.ClusterAddress(**target.options))
    assert (await source.current()).headers() == []


async def test_a_plugin_gets_its_submitters_variables_and_no_terminal(fake, plugin, tmp_path):
    plugin.first_do('read line || echo "$1 $PROFILE $REGION" > got')
    user = plugin.user["exec"] | {
        "command": "login",
        "args": ["get"],
        "env": [{"name": "REGION", "value": "north"}],
        "provideClusterInfo": True,
    }
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    environ = {"PATH": f"{tmp_path}:{os.defpath}", "PROFILE": "lab", "REGION": "south"}
    await fake.connect({"exec": user}, {"extensions": [extension]}, environ)
    assert (tmp_path / "got").read_text() == "get lab north\n"
    [spec] = [run["spec"] for run in plugin.runs()]
    assert spec["interactive"] is False
    assert (spec["cluster"]["server"], spec["cluster"]["config"]) == (fake.url, {"audience": "x"})


async def test_many_401s_share_one_refresh(fake, plugin):
    api = await fake.connect(plugin.user)
    before = fake.kubeconfig.read_bytes()
    fake.tokens = {"second"}
    plugin.grant(token="second")
    await asyncio.gather(*(api.request("GET", "/version") for _ in range(20)))
    assert len(plugin.runs()) == 2
    fake.tokens = set()
    with pytest.raises(BackendUnavailable, match="401"):
        await promptly(api.request("GET", "/version", patience=600))
    assert len(plugin.runs()) == 3
    assert fake.kubeconfig.read_bytes() == before


async def test_a_token_is_replaced_early_and_a_slow_plugin_holds_up_no_call(fake, plugin, clock):
    plugin.grant(900, token="good")
    api = await fake.connect(plugin.user)
    fake.tokens.add("second")
    plugin.grant(1800, token="second")
    plugin.first_do("until [ -e go ]; do sleep 0.01; done")
    clock.ahead = 850
    assert await promptly(who(fake, api)) == "good"
    (plugin.folder / "go").touch()
    await becomes(fake, api, "second")
    assert len(plugin.runs()) == 2


async def test_a_plugins_certificate_is_replaced_when_it_runs_out(fake, plugin, clock):
    plugin.grant_certificate(ALICE, 900)
    api = await fake.connect(plugin.user)
    assert await who(fake, api) == "alice.example.com"
    clock.ahead = 901
    plugin.grant_certificate(BOB, 900)
    assert await who(fake, api) == "bob.example.com"


@pytest.mark.parametrize(
    ("line", "changes", "message"),
    [
        (
            "",
            {"command": "no-such-login", "installHint": "Get it\nhere."},
            "not installed.*it here",
        ),
        ("echo 'session over' >&2; exit 3", {}, "failed with status 3: session over"),
        ("echo hush", {}, "printed no ExecCredential"),
        ("sed s/token/x/ grant; exit", {}, "neither a token nor a certificate"),
        ("", {"apiVersion": f"{VERSION}beta1"}, "speaks .*v1, not .*v1beta1"),
        ("", {"interactiveMode": "Always"}, "always wants a terminal"),
    ],
)
async def test_a_plugin_that_fails_is_explained(fake, plugin, line, changes, message):
    plugin.first_do(line)
    with pytest.raises(BackendUnavailable, match=message) as caught:
        await fake.connect({"exec": plugin.user["exec"] | changes})
    assert "hush" not in str(caught.value)


async def test_a_plugin_that_hangs_is_ended(fake, plugin, monkeypatch):
    monkeypatch.setattr(credential_plugin, "PLUGIN_SECONDS", 0.1)
    plugin.first_do("exec sleep 600")
    before = set(psutil.Process().children())
    with pytest.raises(BackendUnavailable, match="did not finish"):
        await fake.connect(plugin.user)
    assert set(psutil.Process().children()) <= before


async def test_closing_during_a_refresh_fails_the_calls_that_wait_for_it(fake, plugin):
    api = await fake.connect(plugin.user)
    fake.tokens = set()
    plugin.first_do("exec sleep 600")
    call = asyncio.create_task(who(fake, api))
    await eventually(lambda: len(plugin.runs()) == 2)
    await promptly(api.aclose())
    with pytest.raises(BackendUnavailable, match="closed"):
        await call


def jwt(seconds):
    claims = json.dumps({"exp": int(time.time()) + seconds}).encode()
    return f"head.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.signature"


def oidc_user(fake, authority=AUTHORITY):
    async def discover(request):
        return web.json_response({"token_endpoint": f"{fake.url}/token"})

    async def grant(request):
        assert (await request.post())["refresh_token"] == "once"
        return web.json_response({"id_token": min(fake.tokens), "refresh_token": "next"})

    fake.tokens = {jwt(3600)}
    fake.open_paths = {"/.well-known/openid-configuration": discover, "/token": grant}
    config = {
        "client-id": "kubectl",
        "id-token": jwt(-1),
        "refresh-token": "once",
        "idp-issuer-url": fake.url,
        "idp-certificate-authority-data": encoded(authority.cert_pem),
    }
    return {"auth-provider": {"name": "oidc", "config": config}}


async def test_an_oidc_refresh_is_saved_for_kubectl_and_not_repeated(fake):
    await fake.connect(oidc_user(fake))
    saved = yaml.safe_load(fake.kubeconfig.read_text())["users"][0]["user"]
    assert saved["auth-provider"]["config"]["refresh-token"] == "next"
    await fake.connect_to(locate({"KUBECONFIG": str(fake.kubeconfig)}))
    assert [call.request.path for call in fake.seen].count("/token") == 1
    assert list(fake.kubeconfig.parent.iterdir()) == [fake.kubeconfig]


async def test_a_refresh_token_goes_to_no_issuer_that_is_not_trusted(fake):
    with pytest.raises(BackendUnavailable, match="its certificate is not trusted"):
        await fake.connect(oidc_user(fake, trustme.CA()))
    assert fake.seen == []
