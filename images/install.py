"""Installs requirements.txt while the image is built, and does now what a sandbox could not.

A sandbox cannot write to the image, so bytecode and the font list are made here. This runs again
when packages are added, and then leaves alone what is already done.
"""

import ast
import compileall
import functools
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
SITE = Path(sysconfig.get_path("purelib"))
# Nothing that these offer imports their own tests. That is not so of every package.
WITH_SPARE_TESTS = (
    "matplotlib",
    "numpy",
    "pandas",
    "pyarrow",
    "scipy",
    "sklearn",
    "statsmodels",
    "sympy",
)
# Collecting garbage while the many lasting objects of an import are made is wasted time.
WITHOUT_COLLECTING = """
import gc as _gc
_was_collecting = _gc.isenabled()
_gc.disable()
try:
    pass
finally:
    if _was_collecting:
        _gc.freeze()
        _gc.unfreeze()  # which makes them old, so that the next collection passes them by
        _gc.enable()
    del _gc, _was_collecting
"""
SECONDS_BETWEEN_REPORTS = 3


def report(text: str) -> None:
    """Sandtower shows the lines that start in this way."""
    os.write(1, f"progress: {text}\n".encode())


def install() -> None:
    wheels = HERE / "wheels"
    count = len(list(wheels.glob("*.whl")))
    command = [
        *(sys.executable, "-m", "pip", "install", "--no-cache-dir", "--no-compile"),
        *("--disable-pip-version-check", "--root-user-action=ignore", "--progress-bar=off"),
        *(["--no-index", f"--find-links={wheels}"] if count else ["--retries=2"]),
        f"--requirement={HERE / 'requirements.txt'}",
    ]
    before, reported = set(SITE.glob("*.dist-info")), 0
    with subprocess.Popen(command) as pip:
        while pip.returncode is None:
            try:
                pip.wait(SECONDS_BETWEEN_REPORTS)
            except subprocess.TimeoutExpired:
                if (done := len(set(SITE.glob("*.dist-info")) - before)) > reported:
                    report(f"Installed {done} {f'of {count} ' if count else ''}packages")
                    reported = done
    if pip.returncode:
        sys.exit(pip.returncode)
    shutil.rmtree(wheels, ignore_errors=True)


def remove_tests() -> None:
    for package in WITH_SPARE_TESTS:
        for folder in sorted((SITE / package).rglob("tests")):
            shutil.rmtree(folder, ignore_errors=True)


def adapt_matplotlib() -> None:
    """Settings would not do: every style, and seaborn's theme, replaces the list of fonts."""
    module = SITE / "matplotlib" / "font_manager.py"
    source = module.read_text(encoding="utf-8")
    if "sandtower_fonts" in source:
        return
    # The font list is read only from a writable folder, which in a sandbox starts empty.
    source = source.replace('mpl.get_cachedir(), f"fontlist', f'"{HERE}", f"fontlist')
    source += "\nfrom . import sandtower_fonts\nsandtower_fonts.add_fallback(FontManager, _log)\n"
    shutil.copy(HERE / "sandtower_fonts.py", module.parent)
    module.write_text(source, encoding="utf-8")
    if (formulas := module.with_name("_mathtext.py")).exists():
        with formulas.open("a", encoding="utf-8") as file:
            file.write("\nfrom . import sandtower_fonts\n")
            file.write("sandtower_fonts.add_fallback_in_formulas(UnicodeFonts, get_font)\n")


def hasten_pandas() -> None:
    """pandas imports pyarrow whenever that is installed. This wins back most of the time."""
    module = SITE / "pandas" / "__init__.py"
    source = module.read_text(encoding="utf-8")
    if "_was_collecting" in source:
        return
    body, wrapper = ast.parse(source).body, ast.parse(WITHOUT_COLLECTING)
    futures = [line for line in body if getattr(line, "module", None) == "__future__"]
    wrapper.body[-1].body = [line for line in body if line not in futures]
    wrapper.body[:0] = futures
    module.write_text(ast.unparse(wrapper), encoding="utf-8")


def compile_bytecode() -> None:
    files = {
        str(file)
        for root in (SITE, Path(sysconfig.get_path("stdlib")))
        for file in root.rglob("*.py")
        if not {"test", "tests"} & set(file.parts)
    }
    compile_one = functools.partial(compileall.compile_file, quiet=2)
    with ProcessPoolExecutor() as pool:
        for done, _ in enumerate(pool.map(compile_one, sorted(files), chunksize=20), 1):
            if done % 500 == 0:
                report(f"Compiled {done:,} of {len(files):,} modules")


def list_fonts() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", "import matplotlib.pyplot, openpyxl, pandas"]
        subprocess.run(command, env={**os.environ, "MPLCONFIGDIR": folder}, check=True)


if __name__ == "__main__":
    install()
    remove_tests()
    adapt_matplotlib()
    hasten_pandas()
    compile_bytecode()
    list_fonts()
    report("Saving the image")
