"""The host's git, run on a repository of the user's so that it starts no other program."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.text import one_line
from sandtower.workspace.manifest import shown
from sandtower.workspace.repositories import EXPORT_MARK, came_from_sandbox

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",
    # These would tie the temporary index to the user's own.
    "core.splitIndex": "false",
    "core.sparseCheckout": "false",
    "index.sparse": "false",
}
# A partial clone would otherwise fetch what it lacks.
_VARIABLES = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none", "GIT_OPTIONAL_LOCKS": "0"}
_PATIENCE = 300
_IDENTITY = ("GIT_AUTHOR_", "GIT_COMMITTER_")


class GitFailed(SandtowerError):
    """Git gave up, or gave no answer."""

    code = "git"

    def __init__(self, work_tree: Path, reason: str) -> None:
        self.reason = one_line(reason.removeprefix("fatal: "), 300).rstrip(".")
        super().__init__(f"Git failed in {shown(str(work_tree))}: {self.reason}.")


class HostGit:
    """Runs git's plumbing in one work tree. No variable of the caller's can redirect it."""

    def __init__(self, work_tree: Path, flag: str) -> None:
        """`flag` is the one that needs git."""
        if came_from_sandbox(work_tree):
            raise UsageError(
                f"The repository in {shown(str(work_tree))} came out of a sandbox, so git is not "
                f"run on it. Use your own clone, or vouch for it by removing .git/{EXPORT_MARK}."
            )
        self.work_tree = work_tree
        self._flag = flag
        self._environ = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_IDENTITY)
        }
        self._environ |= {**_VARIABLES, "GIT_CEILING_DIRECTORIES": str(work_tree.parent)}
        self._settings = dict(_SETTINGS)
        # Newer gits also take hooks from their settings, and those can only be stopped by name.
        hooks = self.ask("config", "--name-only", "--get-regexp", r"^hook\..+\.event$") or ""
        for name in hooks.splitlines():
            self._settings[f"{name.removesuffix('.event')}.enabled"] = "false"

    def run(self, *arguments: str, given: bytes = b"", variables: Mapping[str, str] = {}) -> bytes:
        done = self._run(arguments, given, variables)
        if done.returncode:
            lines = done.stderr.decode(errors="replace").strip().splitlines() or ["no reason given"]
            raise GitFailed(self.work_tree, lines[0])
        return done.stdout

    def ask(self, *arguments: str) -> str | None:
        """The line that git prints, or None if it fails."""
        done = self._run(arguments, b"", {})
        return None if done.returncode else done.stdout.decode(errors="replace").strip()

    def _run(
        self, arguments: tuple[str, ...], given: bytes, variables: Mapping[str, str]
    ) -> subprocess.CompletedProcess[bytes]:
        settings = [
            word for name, value in self._settings.items() for word in ("-c", f"{name}={value}")
        ]
        try:
            return subprocess.run(
                ["git", "--no-pager", "-C", self.work_tree, *settings, *arguments],
                env={**self._environ, **variables},
                input=given,
                capture_output=True,
                timeout=_PATIENCE,
                check=False,
            )
        except FileNotFoundError as error:
            flag = self._flag
            raise UsageError(
                f"{flag} needs git, which is not installed. Install it, or leave out {flag}."
            ) from error
        except subprocess.TimeoutExpired as error:
            raise GitFailed(self.work_tree, f"it gave no answer in {_PATIENCE} seconds") from error
