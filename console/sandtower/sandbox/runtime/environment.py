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
# These outrank a repository's own config, which was written for the user's machine. What it may
# overrule, such as the author's name, is in the image's /etc/gitconfig.
_GIT_SETTINGS = {
    "safe.directory": "*",  # a mount belongs to another user
    "commit.gpgSign": "false",
    "tag.gpgSign": "false",
    "core.fsmonitor": "",  # off; a git before 2.35 would take "false" for a program's name
    # Housekeeping would go on after its block, and rewrite files that a snapshot already has.
    "gc.auto": "0",
    "maintenance.auto": "false",
}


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
        "GIT_PAGER": "cat",
        "GIT_EDITOR": "true",
        "GIT_TERMINAL_PROMPT": "0",
        **_git_settings(own),
        **thread_counts(spec),
    }


def _git_settings(own: Mapping[str, str]) -> dict[str, str]:
    """Git's numbered variables, which follow any that the image has."""
    count = own.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(_GIT_SETTINGS))}
    for number, (key, value) in enumerate(_GIT_SETTINGS.items(), first):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables
