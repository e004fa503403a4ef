#!/bin/sh
# Installs Sandtower and its locked dependencies into .venv, making that first if need be.
set -eu
python=$1

if [ ! -x .venv/bin/python ]; then
    if [ -z "$python" ]; then
        echo "Sandtower needs Python 3.11 or newer. Install it, or run: make PYTHON=/path/to/python" >&2
        exit 1
    fi
    "$python" -m venv --without-pip .venv
fi

if ! .venv/bin/python -m pip --version >/dev/null 2>&1 &&
    ! .venv/bin/python -m ensurepip >/dev/null 2>&1; then
    # Debian and Ubuntu ship Python without the part that puts pip into a new environment.
    if "$python" -m pip --python .venv/bin/python install --quiet pip 2>/dev/null; then
        :
    elif command -v uv >/dev/null; then
        uv pip install --quiet --python .venv/bin/python pip
    else
        echo "This Python has no pip. On Debian or Ubuntu: sudo apt install python3-venv" >&2
        exit 1
    fi
fi

echo "Installing Sandtower into .venv"
install() { .venv/bin/python -m pip install --quiet --disable-pip-version-check --compile "$@"; }
install --no-deps --requirement requirements.lock
install --no-deps --editable .
.venv/bin/python -m compileall -q console
