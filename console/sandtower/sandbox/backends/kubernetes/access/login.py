"""Logging in through kubernetes-asyncio, with guards where its own ways would hurt a user."""

import asyncio
import base64
import contextlib
import math
import os
import shutil
import signal
from pathlib import Path
from typing import Any

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_kube_config_from_dict
from kubernetes_asyncio.config.dateutil import parse_rfc3339
from kubernetes_asyncio.config.exec_provider import ExecProvider
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import ConfigNode

from sandtower.core.errors import BackendUnavailable
from sandtower.core.racing import cancel_all
from sandtower.core.text import one_line
from sandtower.sandbox.backends.kubernetes.access.address import ClusterAddress

PLUGIN_SECONDS = 30.0

_OWN_LOGINS = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}
_GRANTS = {"clientCertificateData": "client-certificate", "clientKeyData": "client-key"}
# The client would let a plugin read the console's keys, and offers no way to end one that hangs.
_LAUNCHER = 'echo $$ >"$0/pid"; cd "$1"; shift; exec "$@" </dev/null 2>"$0/stderr"'


async def log_in(address: ClusterAddress, folder: Path) -> tuple[Configuration, float | None]:
    """The client's settings, whose keys lie in `folder`, and when a plugin's grant runs out."""
    configuration, expires = Configuration(), None
    if account := address.service_account:
        files = f"{account}/token", f"{account}/ca.crt"
        InClusterConfigLoader(*files, environ=address.environ).load_and_set(configuration)
        return configuration, None
    cluster = address.context.cluster | {"server": address.server}
    # The client would skip the checks for the text "false" too.
    cluster["insecure-skip-tls-verify"] = cluster.get("insecure-skip-tls-verify") is True
    # Like kubectl, and unlike the client, this sends no credentials in the clear.
    user = _supported(address.context.user) if address.server.startswith("https:") else {}
    plugin = user.pop("exec", None)
    if plugin and not user.keys() & _OWN_LOGINS:
        status = await _run_plugin(plugin, address, folder)
        user |= {"token": status["token"]} if status.get("token") else {}
        for field in filter(status.get, _GRANTS):
            user[f"{_GRANTS[field]}-data"] = base64.b64encode(status[field].encode())
        stamp = status.get("expirationTimestamp")
        expires = parse_rfc3339(stamp).timestamp() if stamp else math.inf
    # The client's own temporary files stay until exit, and each leaks a descriptor.
    for entry in (cluster, user):
        for name in ("certificate-authority", *_GRANTS.values()):
            if data := entry.pop(f"{name}-data", None):
                (folder / name).write_bytes(base64.b64decode(data))
                entry[name] = str(folder / name)
    document = {
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
    }
    await load_kube_config_from_dict(document, "chosen", configuration)
    return configuration, expires


def _supported(entry: dict[str, Any]) -> dict[str, Any]:
    user = dict(entry)
    if any(key == "as" or key.startswith("as-") for key in user):
        raise ConfigException("acting as another user (`as`) is not supported")
    # The client's OIDC renewal skips TLS checks without an authority, and fails with one.
    if provider := user.pop("auth-provider", None):
        user["token"] = (provider.get("config") or {}).get("id-token")
        if provider.get("name") != "oidc" or not user["token"]:
            raise ConfigException("this auth-provider is not supported, so use a credential plugin")
    return user


async def _run_plugin(plugin: dict[str, Any], address: ClusterAddress, folder: Path) -> Any:
    provider = ExecProvider(ConfigNode("exec", plugin))
    name = f"The credential plugin {one_line(plugin['command'])}"
    # A supervisor's own variables are not the submitter's, and may name another account.
    provider.env = address.environ | {v["name"]: v["value"] for v in plugin.get("env") or ()}
    command = shutil.which(plugin["command"], path=address.environ.get("PATH", os.defpath))
    if command is None:
        hint = plugin.get("installHint") or "Install it, or correct the kubeconfig."
        raise BackendUnavailable(f"{name} is not installed. {one_line(hint, 400)}")
    provider.args[:1] = ["/bin/sh", "-c", _LAUNCHER, str(folder), address.folder, command]
    (folder / "stderr").touch()
    run = asyncio.create_task(provider.run())
    try:
        status = await asyncio.wait_for(asyncio.shield(run), PLUGIN_SECONDS)
        if status.get("token") or all(map(status.get, _GRANTS)):
            return status
        fault = "it gave neither a token nor a certificate with its key"
    except TimeoutError:
        fault = f"it did not finish in {PLUGIN_SECONDS:g} s"
    except ConfigException as error:
        fault = one_line(str(error).removeprefix("exec: "))
    finally:
        if not run.done():
            with contextlib.suppress(OSError, ValueError):
                pid = int((folder / "pid").read_text())
                if os.getpgid(pid) == os.getpgrp():  # Its number may be another's by now.
                    os.kill(pid, signal.SIGKILL)
            await asyncio.wait([run], timeout=1)
        await cancel_all([run])
    said = one_line((folder / "stderr").read_text(errors="replace")[-300:], 300).rstrip(".")
    raise BackendUnavailable(
        f"{name} failed ({fault}): {said or 'it printed no reason'}. "
        "Log in so that `kubectl get pods` works without asking, and try again."
    )
