import os

import pytest

from sandtower.checks import lifeline
from sandtower.checks.doctor import examine
from sandtower.sandbox.backends.docker.doctor import DaemonSettings, judge_daemon
from sandtower.sandbox.backends.docker.engine import EngineInfo
from sandtower.settings.home import Home
from tests.support.endpoint import status
from tests.support.engines import Relay, owned_in


@pytest.fixture
def no_engine(tmp_path):
    return {"DOCKER_HOST": f"unix://{tmp_path}/none"}


async def findings(home, environ):
    found = await examine(home, environ)
    assert all(finding.fix for finding in found if finding.status != "ok")
    return {finding.check: finding for finding in found}


async def test_a_sound_machine(docker_home, client, image):
    found = await findings(docker_home, {**os.environ, "OPENAI_API_KEY": "sk-secret"})
    assert not [finding for finding in found.values() if finding.status == "fail"]
    for check in ("engine", "limits", "image", "sandbox", "lifeline", "home", "settings", "model"):
        assert found[check].status == "ok", found[check]
    assert {"rootless", "userns-remap", "no-new-privileges", "runtimes"} < found.keys()
    assert client.version()["Version"] in found["engine"].detail
    assert image.reference in found["image"].detail
    assert "sk-secret" not in str(found)
    assert not owned_in(client, docker_home)


async def test_a_proxy_that_defeats_the_lifeline(docker_home, client, monkeypatch):
    monkeypatch.setattr(lifeline, "_PATIENCE", 1)
    with Relay(hide_hangups=True) as relay:
        found = await findings(docker_home, {"DOCKER_HOST": relay.host})
        assert not owned_in(client, docker_home)
    assert found["lifeline"].status == "fail"


async def test_settings_that_the_engine_cannot_serve(docker_home):
    found = await findings(docker_home, {**os.environ, "SANDTOWER_RUNTIME": "absent"})
    assert found["sandbox"].status == "fail"
    assert "absent" in found["sandbox"].detail
    found = await findings(docker_home, {**os.environ, "SANDTOWER_IMAGE": "example.com/absent"})
    assert (found["image"].status, found["lifeline"].status) == ("warn", "warn")


async def test_without_an_engine_the_rest_is_still_checked(home, no_engine):
    home.data.chmod(0o755)
    home.journal.write_text("not a database, but long enough to be read as one")
    found = await findings(home, no_engine)
    statuses = {check: finding.status for check, finding in found.items()}
    assert statuses == {
        "engine": "fail",
        "home": "warn",
        "journal": "fail",
        "settings": "ok",
        "model": "warn",
    }
    assert "DOCKER_HOST" in found["engine"].fix
    assert "OPENAI_API_KEY" in found["model"].fix


async def test_a_broken_config_and_an_unusable_home(home, no_engine):
    home.config.write_text("slots = [")
    assert (await findings(home, no_engine))["settings"].status == "fail"
    assert (await findings(Home.at(home.config / "below"), no_engine))["home"].status == "fail"


async def test_a_key_over_plain_http(home, no_engine):
    model = {"OPENAI_API_KEY": "sk-secret", "OPENAI_BASE_URL": "http://me:hunter2@example.com/v1"}
    found = (await findings(home, no_engine | model))["model"]
    assert found.status == "warn"
    assert "at example.com," in found.detail
    assert "hunter2" not in str(found)


def judged(cgroup_version=2, runtimes=("runc",), **settings):
    info = EngineInfo(
        id="", version="", cpus=1, memory=1, cgroup_version=cgroup_version, runtimes=runtimes
    )
    return {finding.check: finding for finding in judge_daemon(info, DaemonSettings(**settings))}


@pytest.mark.parametrize("users", ["rootless", "userns"])
def test_a_hardened_daemon_gets_no_advice(users):
    security = ("seccomp", "no-new-privileges", users)
    found = judged(runtimes=("runc", "runsc"), security=security, inter_container_traffic=False)
    assert {finding.status for finding in found.values()} == {"ok"}


def test_a_lax_daemon():
    found = judged(1, security=("rootless",), unenforced=("pids",), inter_container_traffic=True)
    assert (found["limits"].status, found["seccomp"].status) == ("fail", "fail")
    assert "cgroup v2" in found["limits"].fix
    assert '"icc": false' in found["inter-container traffic"].fix
    assert judged(unenforced=("swap",))["limits"].status == "warn"


async def test_the_model_is_called_once_and_only_when_asked(home, no_engine, endpoint):
    async def model(call, **flags):
        found = await examine(home, no_engine, {"base_url": endpoint.url, **flags}, call=call)
        return next(finding for finding in found if finding.check == "model")

    assert "It was not called." in (await model(False)).detail
    assert endpoint.calls == []
    endpoint.script("", ["ok", status(401), status(500)])
    called = await model(True)
    assert (called.status, len(endpoint.calls)) == ("ok", 1)
    assert all(words in called.detail for words in ('replied "ok"', "tokens", "holds 400k"))
    refused, down = await model(True), await model(True)
    assert (refused.status, down.status, len(endpoint.calls)) == ("fail", "fail", 3)
    assert "refused the API key" in refused.detail
    assert "resume" not in (refused.fix + down.fix).lower()
