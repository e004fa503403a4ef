import contextlib
import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.errors import UsageError
from sandtower.sandbox.backends.docker.address import EngineAddress, resolve_engine


@pytest.fixture
def config(tmp_path):
    (tmp_path / ".docker").mkdir()
    return tmp_path / ".docker"


@pytest.fixture
def resolve(config):
    return lambda **environ: resolve_engine({"HOME": str(config.parent), **environ})


def add_context(config, name, host, *files, skip_verify=False):
    key = hashlib.sha256(name.encode()).hexdigest()
    meta = config / "contexts" / "meta" / key / "meta.json"
    meta.parent.mkdir(parents=True)
    endpoint = {"Host": host, "SkipTLSVerify": skip_verify}
    meta.write_text(json.dumps({"Name": name, "Endpoints": {"docker": endpoint}}))
    return add_files(config / "contexts" / "tls" / key / "docker", *files)


def add_files(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).touch()
    return folder


def test_host_beats_named_context_beats_current_context_beats_default(config, resolve):
    assert resolve(DOCKER_HOST="") == EngineAddress()
    add_context(config, "current", "unix:///current.sock")
    add_context(config, "named", "unix:///named.sock")
    (config / "config.json").write_text('{"currentContext": "current"}')
    assert resolve().host == "unix:///current.sock"
    assert resolve(DOCKER_CONTEXT="named").host == "unix:///named.sock"
    assert resolve(DOCKER_CONTEXT="default") == EngineAddress()
    assert resolve(DOCKER_CONTEXT="named", DOCKER_HOST="unix:///a.sock").host == "unix:///a.sock"


def test_an_unknown_context_is_an_error_and_not_the_default_socket(resolve):
    with pytest.raises(UsageError, match="no Docker context 'staging'"):
        resolve(DOCKER_CONTEXT="staging")


@pytest.mark.parametrize("content", ["{broken", "[]"])
def test_a_broken_config_is_named(config, resolve, content):
    (config / "config.json").write_text(content)
    with pytest.raises(UsageError, match=r"config\.json is not a JSON object"):
        resolve()


def test_tls_from_variables(tmp_path, resolve):
    folder = add_files(tmp_path / "certs")
    environ = {"DOCKER_HOST": "tcp://example.com", "DOCKER_CERT_PATH": str(folder)}
    assert resolve(**environ) == EngineAddress(host="tcp://example.com:2375")
    with pytest.raises(UsageError, match=r"has no ca\.pem"):
        resolve(**environ, DOCKER_TLS_VERIFY="1")
    add_files(folder, "ca.pem", "cert.pem")
    with pytest.raises(UsageError, match="needs both"):
        resolve(**environ, DOCKER_TLS_VERIFY="1")
    add_files(folder, "key.pem")
    assert resolve(**environ, DOCKER_TLS_VERIFY="1") == EngineAddress(
        host="tcp://example.com:2376",
        tls=True,
        ca_cert=str(folder / "ca.pem"),
        client_cert=str(folder / "cert.pem"),
        client_key=str(folder / "key.pem"),
    )
    assert not resolve(**environ, DOCKER_TLS="1").tls_verify


def test_tls_from_a_context(config, resolve):
    folder = add_context(config, "safe", "tcp://example.com:1", "ca.pem")
    add_context(config, "lax", "tcp://example.com:1", skip_verify=True)
    safe, lax = resolve(DOCKER_CONTEXT="safe"), resolve(DOCKER_CONTEXT="lax")
    assert (safe.tls, safe.tls_verify, safe.ca_cert) == (True, True, str(folder / "ca.pem"))
    assert (lax.tls, lax.tls_verify) == (True, False)


def test_only_an_ssh_address_takes_the_agent(resolve):
    assert resolve(DOCKER_HOST="ssh://me@example.com", SSH_AUTH_SOCK="/a").ssh_auth_sock == "/a"
    assert resolve(SSH_AUTH_SOCK="/a").ssh_auth_sock is None


@pytest.mark.parametrize(
    "host",
    [
        "/var/run/docker.sock",
        "npipe:////./pipe/docker",
        "tcp://example.com:many",
        "tcp://[",
        "ssh://-oProxyCommand=x",
        "ssh://me:hunter2@example.com",
    ],
)
def test_a_bad_host_is_refused_without_being_repeated(resolve, host):
    with pytest.raises(UsageError, match="DOCKER_HOST is not an engine's address") as refusal:
        resolve(DOCKER_HOST=host)
    assert "hunter2" not in str(refusal.value)


@given(st.sampled_from(["", "tcp://", "ssh://", "unix://"]), st.text("a1:/@[]. -", min_size=1))
def test_any_host_is_refused_or_has_a_stable_spelling(scheme, rest):
    first = None
    with contextlib.suppress(UsageError):
        first = resolve_engine({"DOCKER_HOST": scheme + rest})
    assert first is None or resolve_engine({"DOCKER_HOST": first.host}) == first
