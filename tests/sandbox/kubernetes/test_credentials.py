import asyncio
import json
import os
import tempfile
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import psutil
import pytest

from sandtower.core.errors import BackendUnavailable
from sandtower.sandbox.backends.kubernetes.access import address, credentials, login
from sandtower.sandbox.backends.kubernetes.plugin import locate
from tests.support.api_server import AUTHORITY, encoded, status, write_kubeconfig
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


async def test_logging_in_again_leaves_no_key_file_and_no_descriptor(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    api = await fake.connect(certificate_user(ALICE))
    before = psutil.Process().num_fds()
    fake.script = [status(401)]
    assert await who(fake, api) == "alice.example.com"
    assert psutil.Process().num_fds() <= before
    assert list(tmp_path.iterdir()) == [fake.kubeconfig.parent]


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (certificate_user(ALICE, key=BOB), "Cannot log in .*KEY_VALUES_MISMATCH"),
        (certificate_user(ALICE) | {"client-key-data": "abc"}, "Cannot log in .*padding"),
        (certificate_user(ALICE) | {"client-key-data": "RU5DUllQVEVE"}, "locked with a password"),
        ({"tokenFile": "gone"}, "No such file .*/kube/gone"),
        ({"token": "two\nlines"}, "line break"),
        ({"token": "good", "as-groups": ["low"]}, "acting as another user"),
        ({"token": "bad"}, r"does not accept your credentials \(401\)"),
        ({"auth-provider": {"name": "gcp"}}, "use a credential plugin"),
        ({"exec": {"args": ["get"]}}, "missing key 'command'"),
    ],
)
async def test_bad_credentials_are_explained(fake, user, message):
    with pytest.raises(BackendUnavailable, match=message):
        await fake.connect(user)


async def test_a_token_file_is_read_again_in_time_and_after_a_401(fake, tmp_path, clock):
    file = tmp_path / "token"
    file.write_text("good\n")
    api = await fake.connect({"tokenFile": str(file)})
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


async def test_a_pod_logs_in_with_its_service_account(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(address, "SERVICE_ACCOUNT", tmp_path)
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "token").write_text("good")
    environ = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(fake.port)}
    api = await fake.connect_to(locate(environ | {"HOME": str(tmp_path)}))
    fake.tokens = {"second"}
    (tmp_path / "token").write_text("second")
    assert await who(fake, api) == "second"


async def test_no_credentials_go_to_a_plain_http_server(fake):
    target = fake.target(cluster={"server": f"http://127.0.0.1:{fake.port}"})
    source = credentials.ClusterCredentials(address.ClusterAddress(**target.options))
    assert (await source.current()).options["headers"] == {}
    await source.aclose()


async def test_an_oidc_token_is_used_but_its_issuer_is_never_asked(fake):
    config = {"id-token": "good", "refresh-token": "hush", "idp-issuer-url": fake.url}
    api = await fake.connect({"auth-provider": {"name": "oidc", "config": config}})
    fake.tokens = set()
    with pytest.raises(BackendUnavailable, match="401"):
        await who(fake, api)
    assert {call.request.path for call in fake.seen} == {"/version"}


async def test_a_plugin_gets_only_its_submitters_variables(fake, plugin, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCOUNT", "other")
    plugin.first_do('read line || echo "$1 $PROFILE $REGION$ACCOUNT" > got')
    changes = {"command": "login", "args": ["get"], "env": [{"name": "REGION", "value": "north"}]}
    environ = {"PATH": f"{tmp_path}:{os.defpath}", "PROFILE": "lab", "REGION": "south"}
    await fake.connect({"exec": plugin.user["exec"] | changes}, environ=environ)
    assert (tmp_path / "got").read_text() == "get lab north\n"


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
        ("echo 'session over' >&2; exit 3", {}, r"returned 3\): session over"),
        ("echo hush", {}, "failed to decode"),
        ("sed s/token/x/ grant; exit", {}, "neither a token nor a certificate"),
    ],
)
async def test_a_plugin_that_fails_is_explained(fake, plugin, caplog, line, changes, message):
    plugin.first_do(line)
    with pytest.raises(BackendUnavailable, match=message) as caught:
        await fake.connect({"exec": plugin.user["exec"] | changes})
    assert "hush" not in str(caught.value)
    assert caplog.records == []


async def test_a_plugin_that_hangs_is_ended(fake, plugin, monkeypatch):
    monkeypatch.setattr(login, "PLUGIN_SECONDS", 0.3)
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
