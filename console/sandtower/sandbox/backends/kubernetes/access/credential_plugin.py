"""Running a kubeconfig's `exec` program. The client's own way has no time limit and may prompt."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

from pydantic import AwareDatetime, Field, JsonValue, ValidationError

from sandtower.core.errors import BackendUnavailable
from sandtower.core.text import one_line
from sandtower.sandbox.backends.kubernetes.access.address import ClusterAddress
from sandtower.sandbox.backends.kubernetes.access.kubeconfig import KubeEntry, KubePlugin

PLUGIN_SECONDS = 30.0

_LOG_IN = "Log in so that `kubectl get pods` works without asking, and try again."


class PluginCredential(KubeEntry):
    """What a credential plugin grants: a token, a certificate with its key, or both."""

    token: str = ""
    certificate: str = Field(default="", alias="clientCertificateData")
    key: str = Field(default="", alias="clientKeyData")
    expires: AwareDatetime | None = Field(default=None, alias="expirationTimestamp")


class _Answer(KubeEntry):
    api_version: str = Field(alias="apiVersion")
    status: PluginCredential


class _Output(asyncio.SubprocessProtocol):
    """A helper that a plugin leaves running may hold stderr open, so only stdout is waited for."""

    def __init__(self) -> None:
        self.printed = {1: b"", 2: b""}
        self.exited = asyncio.Event()
        self.stdout_closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self.printed[fd] = (self.printed[fd] + data)[-(1 << 20) :]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.stdout_closed.set()

    def process_exited(self) -> None:
        self.exited.set()

    def last_words(self) -> str:
        words = " ".join(self.printed[2].decode(errors="replace").split())
        return one_line(words[-300:], 300).rstrip(".") or "it gave no reason"


async def ask_plugin(
    plugin: KubePlugin, address: ClusterAddress, authority: bytes
) -> PluginCredential:
    if plugin.interactive_mode == "Always":
        raise _fault(
            plugin,
            "always wants a terminal, and a supervisor has none. "
            "Set its interactiveMode to IfAvailable, or use other credentials.",
        )
    environ = address.environ | {variable.name: variable.value for variable in plugin.env}
    environ["KUBERNETES_EXEC_INFO"] = _question(plugin, address, authority)
    printed = await _run(plugin, address, environ)
    try:
        answer = _Answer.model_validate_json(printed)
    except ValidationError:
        raise _fault(plugin, "printed no ExecCredential. Check its args.") from None
    if answer.api_version != plugin.api_version:
        raise _fault(
            plugin,
            f"speaks {one_line(answer.api_version)}, not {one_line(plugin.api_version)}. "
            "Update it, or correct its apiVersion in the kubeconfig.",
        )
    granted = answer.status
    if bool(granted.certificate) != bool(granted.key) or not (granted.token or granted.key):
        raise _fault(plugin, f"gave neither a token nor a certificate with its key. {_LOG_IN}")
    return granted


def _question(plugin: KubePlugin, address: ClusterAddress, authority: bytes) -> str:
    spec: dict[str, JsonValue] = {"interactive": False}
    if plugin.provide_cluster_info:
        cluster = address.context.cluster
        facts: dict[str, JsonValue] = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(authority).decode(),
            "proxy-url": cluster.proxy_url,
            "config": cluster.plugin_config,
        }
        spec["cluster"] = {name: value for name, value in facts.items() if value}
    return json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})


async def _run(plugin: KubePlugin, address: ClusterAddress, environ: dict[str, str]) -> bytes:
    try:
        process, output = await asyncio.get_running_loop().subprocess_exec(
            _Output,
            _find(plugin, address),
            *plugin.args,
            env=environ,
            cwd=_folder(address),
            stdin=asyncio.subprocess.DEVNULL,
            start_new_session=True,  # It then has no terminal to prompt on.
        )
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise _fault(plugin, f"cannot be run: {reason}. Check it in the kubeconfig.") from None
    try:
        async with asyncio.timeout(PLUGIN_SECONDS):
            await output.exited.wait()
            await output.stdout_closed.wait()
    except BaseException as error:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.get_pid(), signal.SIGKILL)
        await output.exited.wait()
        if not isinstance(error, TimeoutError):
            raise
        late = f"did not finish in {PLUGIN_SECONDS:g} s: {output.last_words()}. {_LOG_IN}"
        raise _fault(plugin, late) from None
    finally:
        process.close()
    if status := process.get_returncode():
        raise _fault(plugin, f"failed with status {status}: {output.last_words()}. {_LOG_IN}")
    return output.printed[1]


def _find(plugin: KubePlugin, address: ClusterAddress) -> str:
    found = shutil.which(plugin.command, path=address.environ.get("PATH", os.defpath))
    if found is None:
        hint = one_line(plugin.install_hint, 400) or "Install it, or correct the kubeconfig."
        raise _fault(plugin, f"is not installed, or is not executable. {hint}")
    return found


def _folder(address: ClusterAddress) -> str:
    return address.folder if Path(address.folder).is_dir() else "/"


def _fault(plugin: KubePlugin, rest: str) -> BackendUnavailable:
    return BackendUnavailable(f"The credential plugin {one_line(plugin.command)} {rest}")
