"""Runs the named benchmarks, or all but the soak, and prints a Markdown table."""

import argparse
import asyncio
import importlib
import sys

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
    "soak": "soak",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODULES))
    names = parser.parse_args().names or [name for name in MODULES if name != "soak"]
    if unknown := set(names) - set(MODULES):
        parser.error(f"no benchmark is named {unknown.pop()}")
    print("| Work | Measured | Target |\n|---|---|---|")
    missed = False
    for name in names:
        benchmark = getattr(importlib.import_module(f"benchmarks.{MODULES[name]}"), name)
        for row in asyncio.run(benchmark()):
            missed |= row.holds is False
            verdict = {True: ": met", False: ": MISSED", None: ""}[row.holds]
            print(f"| {row.work} | {row.figure} | {row.target}{verdict} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
