"""The variables that code finds in any sandbox."""

import math
from collections.abc import Mapping

from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.api import PRIVATE_FOLDER, WORKSPACE
from sandtower.sandbox.guest.layout import SCRIPTS

_PRIVATE = f"{WORKSPACE}/{PRIVATE_FOLDER}"
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "PYTHON_CPU_COUNT",
)


def thread_counts(spec: SandboxSpec) -> dict[str, str]:
    """Left alone, numeric libraries start a thread for each of the host's cores."""
    return dict.fromkeys(_THREAD_COUNTS, str(math.ceil(spec.cpus)))


def container_environment(own: Mapping[str, str], spec: SandboxSpec) -> dict[str, str]:
    """What a back end sets on a container, given the image's `own` variables."""
    return {
        # Last, so that nothing a block installs can take the place of a command.
        "PATH": f"{own.get('PATH') or _USUAL_PATH}:{_PRIVATE}/bin",
        "HOME": "/tmp",
        "USER": "sandbox",
        "LANG": own.get("LANG") or "C.UTF-8",
        "MPLBACKEND": "Agg",
        "MPLCONFIGDIR": "/tmp/.matplotlib",
        "PYTHONPATH": ":".join(filter(None, (SCRIPTS, own.get("PYTHONPATH")))),
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUSERBASE": _PRIVATE,
        "PYTHONNOUSERSITE": "1",  # see guest/sitecustomize.py
        "PIP_NO_CACHE_DIR": "1",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        **thread_counts(spec),
    }
