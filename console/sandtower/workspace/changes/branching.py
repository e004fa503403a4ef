"""A commit on a new branch, made beside the user's working tree, index and HEAD."""

import os
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.workspace.blobs import writing
from sandtower.workspace.changes.head_tree import HeadTree
from sandtower.workspace.changes.patches import GIT_MODES
from sandtower.workspace.changes.sites import FileOperation
from sandtower.workspace.git import HostGit
from sandtower.workspace.manifest import raw, shown
from sandtower.workspace.repositories import work_tree_of

_STAND_IN = {"NAME": "Sandtower", "EMAIL": "sandtower@localhost"}


class NewBranch:
    """A branch that is yet to be made, in the repository that holds all of `folders`."""

    def __init__(self, name: str, folders: Collection[Path]) -> None:
        self.work_tree = _only_work_tree(folders)
        self._git = git = HostGit(self.work_tree, "--branch")
        self._ref = f"refs/heads/{name}"
        is_reserved = name.startswith("-") or name in ("HEAD", "@") or "\0" in name
        if is_reserved or git.ask("check-ref-format", self._ref) is None:
            raise UsageError(
                f"Git does not take {shown(name)!r} as a branch's name. Choose another."
            )
        existing = git.run("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
        for other in existing.decode(errors="replace").splitlines():
            if f"{other}/".startswith(f"{name}/") or name.startswith(f"{other}/"):
                raise UsageError(f"The branch {shown(other)} exists already. Choose another name.")
        self._head = self._current_head()

    def site(self, folder: Path, paths: Collection[str]) -> HeadTree:
        return HeadTree(self._git, self._head, self._prefix(folder), paths)

    def commit(self, work: Sequence[tuple[Path, Sequence[FileOperation]]], message: str) -> str:
        """Makes the branch from the operations in each folder. Returns the commit's id."""
        if self._current_head() != self._head:
            raise SandtowerError(
                "HEAD has moved since the preview, so run the apply again. Nothing was changed.",
                "conflict",
            )
        operations = [
            replace(operation, path=self._prefix(folder) + operation.path)
            for folder, operations in work
            for operation in operations
        ]
        with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as scratch:
            tree = self._write_tree(operations, Path(scratch))
        arguments = ("commit-tree", "--no-gpg-sign", "-p", self._head, tree)
        commit = _text(
            self._git.run(*arguments, given=message.encode(), variables=self._missing_identity())
        )
        # The empty value makes this fail if the branch has come to exist meanwhile.
        self._git.run("update-ref", "--no-deref", "-m", "sandtower apply", self._ref, commit, "")
        return commit

    def _write_tree(self, operations: Sequence[FileOperation], scratch: Path) -> str:
        git, index = self._git, {"GIT_INDEX_FILE": str(scratch / "index")}
        written = [(operation.path, operation.new) for operation in operations if operation.new]
        for number, (_, version) in enumerate(written):
            (scratch / str(number)).write_bytes(version.load())
        files = b"".join(os.fsencode(scratch / str(n)) + b"\n" for n in range(len(written)))
        ids = _text(git.run("hash-object", "-w", "--no-filters", "--stdin-paths", given=files))
        nothing = "0" * len(self._head)
        lines = [f"0 {nothing}\t{operation.path}" for operation in operations if not operation.new]
        for (path, version), blob in zip(written, ids.split(), strict=True):
            lines.append(f"{GIT_MODES[version.mode]} {blob}\t{path}")
        git.run("read-tree", self._head, variables=index)
        git.run(
            "update-index",
            "-z",
            "--index-info",
            given=raw("\0".join([*lines, ""])),
            variables=index,
        )
        # Git passes over a path that it does not allow, and still succeeds.
        listed = set(git.run("ls-files", "-z", variables=index).split(b"\0"))
        for path, _ in written:
            if raw(path) not in listed:
                raise SandtowerError(
                    f"Git refuses to commit {shown(path)}. Leave it out with --skip.", "git"
                )
        return _text(git.run("write-tree", variables=index))

    def _current_head(self) -> str:
        if head := self._git.ask("rev-parse", "--verify", "--quiet", "HEAD^{commit}"):
            return head
        raise UsageError(
            f"The repository in {shown(str(self.work_tree))} has no commit to branch from. "
            "Make one, or leave out --branch."
        )

    def _missing_identity(self) -> dict[str, str]:
        roles = [r for r in ("AUTHOR", "COMMITTER") if not self._git.ask("var", f"GIT_{r}_IDENT")]
        return {f"GIT_{role}_{part}": text for role in roles for part, text in _STAND_IN.items()}

    def _prefix(self, folder: Path) -> str:
        names = folder.relative_to(self.work_tree).parts
        return "".join(os.fsencode(name).decode(errors="surrogateescape") + "/" for name in names)


def _only_work_tree(folders: Collection[Path]) -> Path:
    found = set()
    for folder in folders:
        if (work_tree := work_tree_of(folder)) is None:
            raise UsageError(
                f"{shown(str(folder))} is in no git repository. Leave out --branch, or name a "
                "repository with --to DIR."
            )
        found.add(work_tree)
    if len(found) > 1:
        raise UsageError(
            "The changes lie in several repositories, and a branch can take only one's. "
            "Leave the others out with --skip."
        )
    return found.pop()


def _text(output: bytes) -> str:
    return output.decode().strip()
