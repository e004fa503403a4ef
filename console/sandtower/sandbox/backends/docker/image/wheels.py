"""The part of a build that runs on this machine, where the user's index and mirror settings are."""

import asyncio
import importlib.util
import shutil
import ssl
import sys
import sysconfig
from pathlib import Path

from sandtower.core.text import one_line
from sandtower.sandbox.api import Progress
from sandtower.sandbox.host_commands import CommandFailed, run_command

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_GLIBC_MINORS = range(36, 16, -1)  # Debian 12 has 2.36


async def fetch_wheels(context: Path, python: str, architecture: str, progress: Progress) -> None:
    """Download what `context/requirements.txt` needs on that Python into `context/wheels`."""
    machine = _MACHINES.get(architecture, architecture)
    platforms = [f"manylinux_2_{minor}" for minor in _GLIBC_MINORS] + ["manylinux2014"]
    command = [
        *await asyncio.to_thread(_pip),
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
        await run_command(command, report, environ)
    except CommandFailed as error:
        # An older pip trusts only its own list of authorities, and not this machine's.
        bundle = ssl.get_default_verify_paths().cafile
        if not bundle or not any("CERTIFICATE_VERIFY_FAILED" in line for line in error.output):
            raise
        await run_command([*command, f"--cert={bundle}"], report, environ)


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
    raise CommandFailed(["This machine has no pip. Install it, as with `apt install python3-pip`"])
