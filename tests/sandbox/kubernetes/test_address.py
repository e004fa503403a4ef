import json
import subprocess
import sys

import pytest

from sandtower.core.errors import BackendUnavailable
from sandtower.sandbox.api import Target
from sandtower.sandbox.backends.kubernetes import plugin
from sandtower.sandbox.backends.kubernetes.access import address
from sandtower.sandbox.backends.kubernetes.access.address import ClusterAddress
from tests.support.api_server import write_kubeconfig

CLUSTER = {"server": "https://cluster.example.com:6443"}
PLUGIN = {"command": "login", "apiVersion": "client.authentication.k8s.io/v1"}


@pytest.fixture
def file(tmp_path):
    return write_kubeconfig(tmp_path / ".kube/config", CLUSTER, {"token": "hush"}, namespace="work")


def locate(*files, environ=None, **settings):
    return plugin.locate({"KUBECONFIG": ":".join(map(str, files)), **(environ or {})}, settings)


def options(target):
    return ClusterAddress.model_validate(
        Target.model_validate_json(target.model_dump_json()).options
    )


def test_the_usual_file_is_read_and_no_secret_is_shown(file, tmp_path):
    target = plugin.locate({"HOME": str(tmp_path)}, {"pull_secrets": ["registry"]})
    assert target.address == "https://cluster.example.com:6443, namespace work"
    assert not target.local
    assert options(target).settings.pull_secrets == ("registry",)
    assert options(target).context.user == {"token": "hush"}
    assert "hush" not in f"{target} {target!r} {options(target)} {options(target).context!r}"


def test_the_first_file_to_set_a_thing_wins(file, tmp_path):
    empty, first = tmp_path / "empty", tmp_path / "first"
    empty.write_text("")
    first.write_text(
        "current-context: mine\nclusters: null\n"
        "contexts: [{name: mine, context: {cluster: main, user: main}}]\n"
        "users: [{name: main, user: {username: me, exec: null}}]\n"
    )
    found = options(locate(tmp_path / "missing", "", empty, first, file))
    assert (found.context.name, found.namespace) == ("mine", "default")
    assert found.context.user == {"username": "me"}
    assert options(locate(first, file, context="main")).namespace == "work"
    assert options(locate(file, namespace="other")).namespace == "other"


@pytest.mark.parametrize(("command", "found"), [("./login", "{}/login"), ("login", "login")])
def test_paths_are_relative_to_their_own_file(tmp_path, monkeypatch, command, found):
    user = {"tokenFile": "token", "exec": PLUGIN | {"command": command}}
    (tmp_path / "users").write_text(json.dumps({"users": [{"name": "main", "user": user}]}))
    write_kubeconfig(tmp_path / "b/config", CLUSTER | {"certificate-authority": "ca.crt"}, {})
    monkeypatch.chdir(tmp_path)
    context = options(locate("users", "b/config")).context
    assert context.cluster["certificate-authority"] == f"{tmp_path}/b/ca.crt"
    assert context.user["tokenFile"] == f"{tmp_path}/token"
    assert context.user["exec"]["command"] == found.format(tmp_path)


def test_every_spelling_of_a_server_has_one_identity(file):
    spellings = ["https://Cluster.Example.com/", "cluster.example.com:443"]
    found = {locate(write_kubeconfig(file, {"server": each}, {})).identity for each in spellings}
    assert len(found) == 1
    assert locate(file, namespace="other").identity not in found


def test_the_environment_travels_only_for_a_credential_plugin(file):
    environ = {"AWS_PROFILE": "lab", "HTTPS_PROXY": "proxy.example.com:1", "ODD": "\udcff"}
    found = options(locate(file, environ=environ))
    assert found.environ == {"HTTPS_PROXY": "proxy.example.com:1"}
    assert found.proxy() == "http://proxy.example.com:1"
    assert found.model_copy(update={"server": "https://127.0.0.1:6443"}).proxy() is None
    write_kubeconfig(file, CLUSTER, {"exec": PLUGIN})
    found = options(locate(file, environ=environ | {"NO_PROXY": ".example.com"}))
    assert found.environ["AWS_PROFILE"] == "lab"
    assert found.proxy() is None


def test_a_pod_with_no_kubeconfig_uses_its_service_account(file, tmp_path, monkeypatch):
    monkeypatch.setattr(address, "SERVICE_ACCOUNT", tmp_path)
    (tmp_path / "token").write_text("hush")
    (tmp_path / "namespace").write_text("inside\n")
    environ = {"KUBERNETES_SERVICE_HOST": "2001:db8::1", "KUBERNETES_SERVICE_PORT": "443"}
    target = locate(tmp_path / "missing", environ=environ)
    assert target.address == "https://[2001:db8::1]:443, namespace inside"
    assert options(target).service_account == str(tmp_path)
    assert options(locate(file, environ=environ)).namespace == "work"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("token: hush", "token: hush: hush", r"line \d+ is not YAML"),
        ("token: hush", "exec: [hush]", "users is not a list of named, well-formed entries"),
        ("token: hush", "token: hush\0", "not YAML in UTF-8"),
        ("current-context: main", "", "no current context .* Its contexts are: main"),
        ("current-context: main", "current-context: x", "no context 'x' .* contexts are: main"),
        ("cluster: main", "cluster: x", "no cluster 'x' .* clusters are: main"),
        ("user: main", "user: x", "no user 'x' .* users are: main"),
        ("users:", "users:\n- name: main", "two users are named 'main'"),
        ("users:", "users: 1\nothers:", "users is not a list"),
        ("namespace: work", "namespace: a/b", "cannot be a namespace"),
        ("https://", "https://me:hush@", "is not an address"),
        (":6443", ":port", "is not an address"),
    ],
)
def test_a_bad_kubeconfig_is_explained_without_its_secrets(file, old, new, message):
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(BackendUnavailable, match=message) as caught:
        locate(file)
    assert "hush" not in str(caught.value)


def test_a_missing_or_unreadable_file_is_named(tmp_path):
    with pytest.raises(BackendUnavailable, match=f"no kubeconfig at {tmp_path}/.kube/config"):
        plugin.locate({"HOME": str(tmp_path)})
    with pytest.raises(BackendUnavailable, match=f"{tmp_path}: Is a directory"):
        locate(tmp_path)


def test_locating_loads_no_client(file):
    code = (
        f"import sys, {plugin.__name__} as plugin; plugin.locate({{'KUBECONFIG': '{file}'}})\n"
        "print({'aiohttp', 'kubernetes_asyncio'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


async def test_connecting_without_the_extra_says_what_to_install(file, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes_asyncio", None)
    with pytest.raises(BackendUnavailable, match=r"pip install 'sandtower\[kubernetes\]'"):
        await plugin.connect(locate(file), tmp_path)
