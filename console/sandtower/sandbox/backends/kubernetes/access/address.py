"""Which cluster and namespace an environment means, and all that it takes to get in."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field

from sandtower.core.cluster import ClusterSettings
from sandtower.core.errors import BackendUnavailable, UsageError
from sandtower.core.hosts import is_loopback, join_host, normal_host
from sandtower.core.model import Model
from sandtower.core.proxies import find_proxy, is_connection_variable
from sandtower.core.text import one_line, well_formed
from sandtower.sandbox.api import Target
from sandtower.sandbox.backends.kubernetes.access.kubeconfig import ChosenContext, choose_context

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_POD_VARIABLES = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
_PORTS = {"http": 80, "https": 443}


class ClusterAddress(Model):
    """A target's options. A supervisor has neither its client's variables nor its folder."""

    server: str  # a URL in its normal form
    namespace: str
    settings: ClusterSettings
    context: ChosenContext
    files: tuple[str, ...] = ()  # the kubeconfigs, if they can be read again
    service_account: str = ""  # its folder, in a pod that has no kubeconfig
    environ: dict[str, str] = Field(default={}, repr=False)  # whole only for a credential plugin
    folder: str = "/"  # where a credential plugin runs

    def target(self) -> Target:
        return Target(
            backend="kubernetes",
            address=f"{self.server}, namespace {self.namespace}",
            identity=f"{self.server} {self.namespace}",
            local=False,
            options=self.model_dump(mode="json"),
        )

    def read_again(self) -> Self:
        """With what a later login has written, unless the files now mean another server."""
        with contextlib.suppress(BackendUnavailable):
            context = choose_context([Path(file) for file in self.files], self.context.name)
            if _normal_server(context) == self.server:
                return self.model_copy(update={"context": context})
        return self

    def proxy(self) -> str | None:
        """The proxy that the variables name. As for kubectl, they never apply to this machine."""
        parts = urlsplit(self.server)
        host = parts.hostname or ""
        proxy = find_proxy(self.environ, parts.scheme, host, parts.port or 0)
        return proxy.url if proxy and not is_loopback(host) else None


def resolve_cluster(environ: Mapping[str, str], settings: ClusterSettings) -> ClusterAddress:
    wanted = _wanted_files(environ)
    files = [file for file in wanted if _is_there(file)]
    if files:
        context = choose_context(files, settings.context)
    elif not settings.context and _in_pod(environ):
        context = _service_account(environ)
    else:
        raise BackendUnavailable(
            f"There is no kubeconfig at {one_line(', '.join(map(str, wanted)), 400)}. "
            "Set KUBECONFIG to your cluster's file."
        )
    namespace = settings.namespace or context.namespace or "default"
    if not _NAMESPACE.fullmatch(namespace):
        raise BackendUnavailable(
            f"{one_line(namespace)!r} cannot be a namespace, which has up to 63 small letters, "
            "digits and hyphens. Check kubernetes.namespace and the kubeconfig's context."
        )
    has_plugin = "exec" in context.user
    # A pipe or a descriptor of this process would be something else in the supervisor.
    lasting = all(file.is_file() and not file.is_relative_to("/dev/fd") for file in files)
    return ClusterAddress(
        server=_normal_server(context),
        namespace=namespace,
        settings=settings,
        context=context,
        files=tuple(map(str, files)) if lasting else (),
        service_account="" if files else str(SERVICE_ACCOUNT),
        environ={
            well_formed(name): well_formed(value)
            for name, value in environ.items()
            if has_plugin or is_connection_variable(name) or name in _POD_VARIABLES
        },
        folder=well_formed(str(Path.cwd())) if has_plugin else "/",
    )


def _wanted_files(environ: Mapping[str, str]) -> list[Path]:
    names = [name for name in environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    usual = Path(environ.get("HOME") or Path.home(), ".kube", "config")
    return list(dict.fromkeys(Path(name).absolute() for name in names or [str(usual)]))


def _is_there(file: Path) -> bool:
    try:
        return file.exists()
    except OSError:
        return True  # Reading it will say what is in the way.


def _in_pod(environ: Mapping[str, str]) -> bool:
    return all(map(environ.get, _POD_VARIABLES)) and _is_there(SERVICE_ACCOUNT / "token")


def _service_account(environ: Mapping[str, str]) -> ChosenContext:
    host = join_host(environ["KUBERNETES_SERVICE_HOST"], None)
    namespace = environ.get("POD_NAMESPACE", "")
    with contextlib.suppress(OSError):
        namespace = namespace or (SERVICE_ACCOUNT / "namespace").read_text().strip()
    server = f"https://{host}:{environ['KUBERNETES_SERVICE_PORT']}"
    return ChosenContext(namespace=namespace, cluster={"server": server})


def _normal_server(context: ChosenContext) -> str:
    server = str(context.cluster.get("server", "")).strip()
    with contextlib.suppress(ValueError, UsageError):
        parts = urlsplit(server if "://" in server else f"https://{server}")
        if parts.scheme in _PORTS and parts.hostname and parts.username is None:
            host = join_host(normal_host(parts.hostname), parts.port or _PORTS[parts.scheme])
            return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
    source = f"the context {one_line(context.name)!r}" if context.name else "this pod's variables"
    raise BackendUnavailable(
        f"The server of {source} is missing or is not an address. "
        "It should look like https://cluster.example.com:6443."
    )
