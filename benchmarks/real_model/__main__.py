"""Runs whole tasks against llama.cpp's server and a small model, fetching both if need be."""

import argparse
import asyncio
import shutil
import sys
from pathlib import Path

from benchmarks.real_model import provision
from benchmarks.real_model.checks import CHECKS
from benchmarks.real_model.rig import PATIENCE, Rig
from benchmarks.rig import scratch_home
from sandtower.core.errors import SandtowerError
from tests.support.tower import Tower

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


async def report(program: Path, model: Path, names: list[str]) -> bool:
    passed = True
    with scratch_home() as home:
        try:
            for name in names:
                async for claim, holds, evidence in CHECKS[name](Rig(program, model, home)):
                    print(f"{'ok' if holds else 'FAILED':6} {claim:36} {evidence}", flush=True)
                    passed &= holds
        finally:
            await Tower(home, None).stop()
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_model", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CHECKS))
    parser.add_argument("--model", type=Path, help=f"a GGUF file, in place of {MODEL}")
    parser.add_argument("--server", help="llama.cpp's server program, in place of conda-forge's")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CHECKS):
        parser.error(f"no check is named {unknown.pop()}")
    if options.model and not options.model.is_file():
        parser.error(f"there is no file {options.model}.")
    if not (program := shutil.which(options.server or provision.server())):
        parser.error(f"there is no program {options.server}.")
    model = options.model or provision.model(MODEL)
    try:
        passed = asyncio.run(report(Path(program), model, options.names or list(CHECKS)))
    except SandtowerError as error:
        sys.exit(str(error))
    except TimeoutError:
        sys.exit(f"A check took more than {PATIENCE} s. Try a smaller model.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
