"""One line of the doctor's report."""

from typing import Literal

from sandtower.core.errors import SandtowerError
from sandtower.core.model import Model


class Finding(Model):
    """What one check found, and how to mend it."""

    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str = ""


def ok(check: str, detail: str) -> Finding:
    return Finding(check=check, status="ok", detail=detail)


def warn(check: str, detail: str, fix: str) -> Finding:
    return Finding(check=check, status="warn", detail=detail, fix=fix)


def fail(check: str, detail: str, fix: str) -> Finding:
    return Finding(check=check, status="fail", detail=detail, fix=fix)


def from_error(check: str, error: SandtowerError) -> Finding:
    """An error's first sentence is its cause, and the rest is its fix."""
    cause, stop, fix = str(error).partition(". ")
    return fail(check, cause + stop.strip(), fix or "Mend what it names.")
