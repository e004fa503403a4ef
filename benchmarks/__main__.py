"""Runs the named benchmarks, or all but the soaks, and prints a Markdown table."""

import argparse
import asyncio
import importlib
import sys

from benchmarks.rig import CannotRun, Row

MODULES = {
    "single": "sandboxes",
    "thirty": "sandboxes",
    "approval": "sandboxes",
    "connect": "connected",
    "overlap": "sandboxes",
    "notebook": "analysis",
    "turn": "snapshots",
    "paint": "console",
    "keys": "crowd",
    "history": "console",
    "waiting": "crowd",
    "fleet": "fleet",
    "thousand": "endurance",
    "saturated": "saturation",
    "export": "export",
    "download": "download",
    "limited": "providers",
    "bucket": "providers",
    "serial": "providers",
    "outage": "providers",
    "window": "providers",
    "pods": "pods",
    "calls": "calls",
    "soak": "soak",
    "cluster-soak": "cluster_soak",
}
ONLY_BY_NAME = ("soak", "cluster-soak")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODULES))
    asked = parser.parse_args().names
    names = asked or [name for name in MODULES if name not in ONLY_BY_NAME]
    if unknown := set(names) - set(MODULES):
        parser.error(f"no benchmark is named {unknown.pop()}")
    print("| Work | Measured | Target |\n|---|---|---|")
    missed = False
    for name in names:
        module = importlib.import_module(f"benchmarks.{MODULES[name]}")
        try:
            rows = asyncio.run(getattr(module, name.replace("-", "_"))())
        except CannotRun as reason:
            rows = [Row(name, f"left out: {reason}")]
            missed |= bool(asked)
        for row in rows:
            missed |= row.holds is False
            verdict = {True: ": met", False: ": MISSED", None: ""}[row.holds]
            print(f"| {row.work} | {row.figure} | {row.target}{verdict} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
