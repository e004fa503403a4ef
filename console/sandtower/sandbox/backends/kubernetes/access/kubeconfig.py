"""Reading kubeconfig files by kubectl's rules. No message quotes a value that may be a secret."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ConfigDict, Field, JsonValue, ValidationError, model_validator

from sandtower.core.errors import BackendUnavailable
from sandtower.core.model import Model
from sandtower.core.text import one_line

_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_KINDS = ("cluster", "context", "user")


class KubeEntry(Model):
    """A part of a kubeconfig. It shows none of its values, since many are secrets."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        validate_by_name=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, value: object) -> object:
        if isinstance(value, dict):
            return {key: item for key, item in value.items() if item is not None}
        return value

    def __repr_args__(self) -> list[tuple[str, object]]:
        return []


class KubeContext(KubeEntry):
    """A cluster, a user and a namespace that go together."""

    cluster: str = ""
    user: str = ""
    namespace: str = ""


class KubeCluster(KubeEntry):
    """Where an API server is, and how to know it."""

    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    plugin_config: JsonValue = None  # the extension that is meant for a credential plugin


class KubeVariable(KubeEntry):
    """A variable that a credential plugin is given."""

    name: str
    value: str = ""


class KubePlugin(KubeEntry):
    """A program that prints credentials."""

    command: str
    api_version: str = Field(alias="apiVersion")
    args: tuple[str, ...] = ()
    env: tuple[KubeVariable, ...] = ()
    install_hint: str = Field(default="", alias="installHint")
    interactive_mode: str = Field(default="", alias="interactiveMode")
    provide_cluster_info: bool = Field(default=False, alias="provideClusterInfo")


class KubeProvider(KubeEntry):
    """A login that is built into kubectl, of which only `oidc` is left."""

    name: str
    config: dict[str, str] = {}


class KubeUser(KubeEntry):
    """How somebody proves who they are, and whom they act as."""

    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = Field(default="", alias="tokenFile")
    username: str = ""
    password: str = ""
    plugin: KubePlugin | None = Field(default=None, alias="exec")
    auth_provider: KubeProvider | None = None
    as_user: str = Field(default="", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class ChosenContext(KubeEntry):
    """A context, with the entries that it names."""

    name: str = ""
    namespace: str = ""
    cluster: KubeCluster
    user: KubeUser
    user_name: str = ""
    user_file: str = ""


class _Named(NamedTuple):
    file: Path
    body: object


_Entry = TypeVar("_Entry", bound=KubeEntry)


class Kubeconfig:
    """Several files as one. The first to set a thing wins, and an entry is taken whole."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._where = one_line(", ".join(map(str, files)), 400)
        self._current = ""
        self._entries: dict[str, dict[str, _Named]] = {kind: {} for kind in _KINDS}
        for file in files:
            document = read_document(file)
            self._current = self._current or str(document.get("current-context") or "")
            for kind in _KINDS:
                self._entries[kind] = _list_entries(file, document, kind) | self._entries[kind]

    def choose(self, name: str | None) -> ChosenContext:
        """The context of this name, or else the current one."""
        name = name or self._current
        if not name:
            raise BackendUnavailable(
                f"No current context is set in {self._where}. Run `kubectl config use-context`, "
                f"or set kubernetes.context in config.toml. {self._known('context')}"
            )
        context = self._entry(KubeContext, "context", name, "Check kubernetes.context.")
        advice = f"Correct the context {one_line(name)!r}."
        cluster = self._entry(KubeCluster, "cluster", context.cluster, advice)
        user, user_file = KubeUser(), ""
        if context.user:
            user = self._entry(KubeUser, "user", context.user, advice)
            user_file = str(self._entries["user"][context.user].file)
        return ChosenContext(
            name=name,
            namespace=context.namespace,
            cluster=cluster,
            user=user,
            user_name=context.user,
            user_file=user_file,
        )

    def _entry(self, model: type[_Entry], kind: str, name: str, advice: str) -> _Entry:
        if name not in self._entries[kind]:
            raise BackendUnavailable(
                f"There is no {kind} {one_line(name)!r} in {self._where}. "
                f"{advice} {self._known(kind)}"
            )
        file, body = self._entries[kind][name]
        try:
            return model.model_validate(_settled(body, file.parent))
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(map(str, (kind, *fault["loc"])))
            problem = f"{field} of {name!r} is wrong ({fault['msg'].lower()})"
            raise _malformed(file, problem) from None

    def _known(self, kind: str) -> str:
        names = one_line(", ".join(sorted(self._entries[kind])), 400)
        return f"Its {kind}s are: {names}." if names else f"It has no {kind}s."


def read_document(file: Path) -> dict[str, Any]:
    import yaml  # Every command imports this module, and few of them read a kubeconfig.

    try:
        document = yaml.load(file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except OSError as error:
        raise BackendUnavailable(
            f"Cannot read the kubeconfig {one_line(str(file))}: {error.strerror}. Check KUBECONFIG."
        ) from None
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _malformed(file, f"line {line} is not YAML ({error.problem})") from None
    except (yaml.YAMLError, ValueError):
        raise _malformed(file, "it is not YAML in UTF-8") from None
    if not isinstance(document, dict | None):
        raise _malformed(file, "it is not a table of clusters, contexts and users")
    return document or {}


def _list_entries(file: Path, document: dict[str, Any], kind: str) -> dict[str, _Named]:
    items = document.get(f"{kind}s") or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise _malformed(file, f"{kind}s is not a list of named entries")
    entries = {}
    for item in items:
        name = str(item.get("name", ""))
        if name in entries:
            raise _malformed(file, f"two {kind}s are named {name!r}")
        entries[name] = _Named(file, item.get(kind) or {})
    return entries


def _settled(body: object, folder: Path) -> object:
    """An entry with absolute paths, and with the one extension that matters."""
    if not isinstance(body, dict):
        return body
    body = dict(body)
    for key in _PATHS:
        if body.get(key) and isinstance(body[key], str):
            body[key] = str(folder / body[key])
    plugin = body.get("exec")
    # A command with no slash in it is looked for on the PATH.
    if isinstance(plugin, dict) and "/" in str(plugin.get("command")):
        body["exec"] = plugin | {"command": str(folder / str(plugin["command"]))}
    extensions = body.get("extensions")
    for item in extensions if isinstance(extensions, list) else ():
        if isinstance(item, dict) and item.get("name") == _PLUGIN_EXTENSION:
            body["plugin-config"] = json.loads(json.dumps(item.get("extension"), default=str))
    return body


def _malformed(file: Path, problem: str) -> BackendUnavailable:
    return BackendUnavailable(
        f"Cannot use the kubeconfig {one_line(str(file))}: {one_line(problem)}. "
        "Correct it, or name another in KUBECONFIG."
    )
