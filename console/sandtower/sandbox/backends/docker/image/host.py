"""The part of a build that runs on this machine, where the user's index and mirror settings are."""

import asyncio
import contextlib
import importlib.util
import os
import shutil
import signal
import ssl
import sys
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sandtower.core.errors import SandtowerError
from sandtower.core.text import one_line

Progress = Callable[[str], None]

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_GLIBC_MINORS = range(36, 16, -1)  # Debian 12 has 2.36


class ToolFailed(SandtowerError):
    code = "image"

    def __init__(self, output: Sequence[str]) -> None:
        super().__init__(last_error(output))
        self.output = output


def last_error(output: Sequence[str]) -> str:
    """The line in which pip, apt or debootstrap says what went wrong."""
    errors = [line for line in output if line.startswith(("E: ", "ERROR: "))]
    line = (errors or output or ["no reason given"])[-1]
    return one_line(line.removeprefix("E: ").removeprefix("ERROR: "), 300).rstrip(".")


async def run_tool(
    command: Sequence[str | Path],
    on_line: Progress = lambda _: None,
    environ: Mapping[str, str] | None = None,
) -> list[str]:
    """The lines that a program prints. Cancelling ends it, and all that it started."""
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            env={**os.environ, **(environ or {})},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
            limit=1 << 20,
        )
    except OSError as error:
        raise ToolFailed([f"Cannot run {command[0]}: {error.strerror}"]) from error
    assert process.stdout is not None
    output = []
    try:
        async for data in process.stdout:
            if line := data.decode(errors="replace").strip():
                output.append(line)
                on_line(line)
    except BaseException:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        raise
    finally:
        status = await process.wait()
    if status:
        raise ToolFailed(output)
    return output


async def fetch_wheels(context: Path, python: str, architecture: str, progress: Progress) -> None:
    """Download what `context/requirements.txt` needs on that Python into `context/wheels`."""
    machine = _MACHINES.get(architecture, architecture)
    platforms = [f"manylinux_2_{minor}" for minor in _GLIBC_MINORS] + ["manylinux2014"]
    command = [
        *_pip(),
        *("download", "--disable-pip-version-check", "--no-input", "--progress-bar=off"),
        *("--retries=2", "--only-binary=:all:", f"--python-version={python}"),
        *(f"--platform={platform}_{machine}" for platform in platforms),
        *(f"--requirement={context / 'requirements.txt'}", f"--dest={context / 'wheels'}"),
    ]

    def report(line: str) -> None:
        if line.startswith("Collecting "):
            progress(f"Fetching {one_line(line.split()[1])}")

    environ = {"PIP_REQUIRE_VIRTUALENV": "0"}
    try:
        await run_tool(command, report, environ)
    except ToolFailed as error:
        # An older pip trusts only its own list of authorities, and not this machine's.
        bundle = ssl.get_default_verify_paths().cafile
        if not bundle or not any("CERTIFICATE_VERIFY_FAILED" in line for line in error.output):
            raise
        await run_tool([*command, f"--cert={bundle}"], report, environ)


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    # Environments made by uv or pipx have no pip, but it runs from the wheel that Python ships.
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    for folder in (bundled, sysconfig.get_config_var("WHEEL_PKG_DIR")):
        if folder and (wheel := next(Path(folder).glob("pip-*.whl"), None)):
            return [sys.executable, str(wheel / "pip")]
    if program := shutil.which("pip3") or shutil.which("pip"):
        return [program]
    if program := shutil.which("uv"):
        return [program, "tool", "run", "pip"]
    raise ToolFailed(["This machine has no pip. Install it, as with `apt install python3-pip`"])
