"""Runs a real Kubernetes cluster of two nodes, in namespaces of its own with no way out."""

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

from tools.cluster.lifecycle import cluster, down, exiting_on_sigterm, up
from tools.cluster.programs import ClusterError, program

_REPOSITORY = Path(__file__).parents[2]
_TESTS = ["tests/conformance", "tests/cluster"]
_ROUNDS = {"not disruptive": ["-n", "3"], "disruptive": ["-n", "0"]}
_NO_TESTS = 5  # an exit code of pytest


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.cluster", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, text in {"up": "start one, and print its variables", "down": "remove one"}.items():
        commands.add_parser(name, help=text).add_argument("folder", type=Path, metavar="FOLDER")
    commands.add_parser("test", help="run pytest, with any further arguments, on a new one")
    try:
        if sys.argv[1:2] == ["test"]:
            return _test(sys.argv[2:])
        options = parser.parse_args()
        if options.command == "up":
            _up(options.folder.resolve())
        else:
            down(options.folder.resolve())
    except ClusterError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _up(folder: Path) -> None:
    with exiting_on_sigterm(), contextlib.redirect_stdout(sys.stderr):
        running = up(folder)
    for name, value in running.environment.items():
        print(f"export {name}={shlex.quote(value)}")
    print(f'export PATH={shlex.quote(str(program("kubectl").parent))}:"$PATH"')
    print(f"# The administrator's kubeconfig is {running.admin_kubeconfig}")


def _test(arguments: list[str]) -> int:
    # pytest takes these paths only if the arguments name none.
    pytest = [sys.executable, "-m", "pytest", "--backend=kubernetes"]
    pytest += ["-o", f"testpaths={' '.join(_TESTS)}"]
    chooser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    chooser.add_argument("-m", dest="marks")
    chosen, arguments = chooser.parse_known_args(arguments)
    codes = []
    began = time.monotonic()
    with cluster() as running:
        print(f"The cluster came up in {time.monotonic() - began:.0f} s.", flush=True)
        environ = os.environ | running.environment
        for marks, workers in _ROUNDS.items():
            wanted = f"{marks} and ({chosen.marks})" if chosen.marks else marks
            command = [*pytest, *workers, "-m", wanted, *arguments]
            codes.append(_run(command, environ))
    return max((code for code in codes if code != _NO_TESTS), key=abs, default=_NO_TESTS)


def _run(command: list[str], environ: dict[str, str]) -> int:
    with subprocess.Popen(command, env=environ, cwd=_REPOSITORY) as pytest:
        try:
            return pytest.wait()
        except SystemExit:
            pytest.send_signal(signal.SIGINT)  # so that its fixtures end what they have started
            raise


if __name__ == "__main__":
    sys.exit(main())
