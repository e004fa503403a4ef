"""Starts real engines one after another, and runs the doctor and the tests of sandboxes on each."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import AbstractContextManager
from pathlib import Path

import docker

from sandtower.sandbox.images.recipe import own_recipe
from tools.engines import debian
from tools.engines.namespaced import copy_image, docker_engine, podman_engine
from tools.engines.virtual import virtual_engine

_SUITE = "forky"
_PACKAGES = ["coreutils", "dash", "docker.io", "grep", "mount", "podman", "util-linux"]
_ENGINES = {
    "docker": "Docker, on this machine's kernel",
    "userns": "the same, with userns-remap",
    "podman": "Podman, which must be refused by name",
    "vm": "Docker on cgroup v2 with systemd, in qemu",
    "vm-userns": "the same, with userns-remap",
    "vm-rootless": "the same, rootless",
    "vm-no-systemd": "the same without systemd, where Docker may find no swap limit",
}
_TESTS = [
    *("tests/sandbox/test_limits_and_owners.py", "tests/conformance"),
    "--ignore=tests/conformance/test_tasks.py",  # the doctor has just run
    *("tests/workspace/test_mirror.py", "tests/workspace/test_round_trip.py"),
]
# These need an engine that shares this machine's files, or more speed than an emulated one has.
_LOCAL_TESTS = [
    f"tests/sandbox/test_{name}.py"
    for name in ("abuse", "blocks", "hardening", "lifeline", "mount_access", "watching")
]
_PARALLEL = ["-n", "3", "--dist", "loadfile"]
_EMULATED = ["--timeout=1200"]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tools.engines",
        description=__doc__,
        epilog="\n".join(f"{name:15}{text}" for name, text in _ENGINES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("engines", nargs="+", choices=_ENGINES, metavar="ENGINE")
    parser.add_argument("--suite", default=_SUITE, help=f"Debian's release (default: {_SUITE})")
    parser.add_argument("--tests", nargs=argparse.REMAINDER, help="other arguments for pytest")
    options = parser.parse_args()
    if sys.platform != "linux" or os.geteuid() != 0:
        parser.error("it needs root on Linux, to make namespaces")
    engines = options.engines
    if not debian.mirror():
        print("apt lists no Debian mirror, so only this machine's own dockerd can be run.")
        if any(name.startswith("vm") for name in engines):
            return 1
        engines, options.suite = [name for name in engines if name != "podman"], None
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # which cleans up
    results = [_try(name, options.suite, options.tests) for name in engines]
    print("", *(line for _, line in results), sep="\n")
    return 0 if all(passed for passed, _ in results) else 1


def _try(name: str, suite: str | None, tests: list[str] | None) -> tuple[bool, str]:
    print(f"\n== {name}: {_ENGINES[name]}", flush=True)
    began = time.monotonic()
    with _start(name, suite) as host, tempfile.TemporaryDirectory() as home:
        environ = {**os.environ, "DOCKER_HOST": host, "SANDTOWER_HOME": home}
        for variable in ("DOCKER_TLS", "DOCKER_TLS_VERIFY"):
            environ.pop(variable, None)
        described = _describe(host)
        if name == "podman":
            passed = any("is Podman" in detail for detail in _doctor(environ)["fail"])
        else:
            if not name.startswith("vm"):
                _load(host)
            sound = not _doctor(environ)["fail"]
            usual = _TESTS + (_EMULATED if name.startswith("vm") else _LOCAL_TESTS + _PARALLEL)
            passed = _pytest(tests or usual, environ) and sound
    verdict = "passed" if passed else "FAILED"
    return passed, f"{name}: {verdict} in {time.monotonic() - began:.0f} s, on {described}"


def _start(name: str, suite: str | None) -> AbstractContextManager[str]:
    if suite is None:
        return docker_engine(remap=name == "userns")
    if name.startswith("vm"):
        return virtual_engine(suite, name.removeprefix("vm").lstrip("-") or "usual", _load)
    root = debian.unpack(suite, _PACKAGES)
    return podman_engine(root) if name == "podman" else docker_engine(root, remap=name == "userns")


def _load(host: str) -> None:
    with contextlib.closing(docker.from_env()) as machine:
        copy_image(machine.api, own_recipe().tag, host)


def _describe(host: str) -> str:
    with docker.APIClient(host, version="auto") as api:
        info = api.info()
    options = (option.split(",")[0].removeprefix("name=") for option in info["SecurityOptions"])
    return (
        f"version {info['ServerVersion']}, Linux {info['KernelVersion']}, "
        f"cgroup v{info['CgroupVersion']} ({info['CgroupDriver']}), {', '.join(options)}"
    )


def _doctor(environ: dict[str, str]) -> dict[str, list[str]]:
    """The details of its findings, by status."""
    command = [sys.executable, "-m", "sandtower", "doctor", "--json"]
    said = subprocess.run(command, env=environ, stdout=subprocess.PIPE, check=False).stdout
    details: dict[str, list[str]] = {"ok": [], "warn": [], "fail": []}
    for finding in json.loads(said):
        print(f"{finding['status']:5}{finding['check']}: {finding['detail']}", flush=True)
        details[finding["status"]].append(finding["detail"])
    return details


def _pytest(arguments: list[str], environ: dict[str, str]) -> bool:
    command = [sys.executable, "-m", "pytest", "--quiet", "--backend=docker", *arguments]
    repository = Path(__file__).parents[2]
    return subprocess.run(command, env=environ, cwd=repository, check=False).returncode == 0


if __name__ == "__main__":
    sys.exit(main())
