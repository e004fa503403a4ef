"""Trees as plain values, and a task's changes between two of them."""

import hashlib
import os
import stat
import subprocess
from typing import NamedTuple

from sandtower.workspace.changes.applying import Application
from sandtower.workspace.changes.comparison import SnapshotComparison
from sandtower.workspace.changes.pairs import summarise
from sandtower.workspace.changes.patches import exact_patch, readable_patch
from sandtower.workspace.changes.routes import route_to
from sandtower.workspace.folders import folders_above
from sandtower.workspace.manifest import Entry, raw


class Link(NamedTuple):
    target: str


class Script(NamedTuple):
    data: bytes


def lines(*changed, count=12):
    """Numbered lines, of which those in `changed` read otherwise."""
    return b"".join(b"%s %d\n" % (b"new" if n in changed else b"line", n) for n in range(count))


def build(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        path = folder / os.fsdecode(raw(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, Link):
            path.symlink_to(value.target)
        else:
            path.write_bytes(value.data if isinstance(value, Script) else value)
            path.chmod(0o755 if isinstance(value, Script) else 0o644)
    return folder


def files_in(folder, with_git=False):
    found = {}
    for path in folder.rglob("*"):
        name, mode = str(path.relative_to(folder)), path.lstat().st_mode
        if ".git" in name.split("/") and not with_git:
            continue
        if stat.S_ISLNK(mode):
            found[name] = Link(os.readlink(path))  # noqa: PTH115 (a Path would tidy the text)
        elif stat.S_ISREG(mode):
            found[name] = Script(path.read_bytes()) if mode & 0o100 else path.read_bytes()
    return found


def typed(files):
    """For comparing, since a Link and a Script are both tuples."""
    return {name: (type(value).__name__, value) for name, value in files.items()}


def git(folder, *arguments, given=None):
    """Git with none of the machine's settings."""
    environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    environ["GIT_CEILING_DIRECTORIES"] = str(folder.parent)
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    command = ["git", *identity, "-C", folder, *arguments]
    done = subprocess.run(command, input=given, env=environ, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def commit(folder, files):
    build(folder, files)
    if not (folder / ".git").exists():
        git(folder, "init", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Work")
    return folder


class Changed:
    """The changes of a task that began with `before` and left `after`."""

    def __init__(self, before, after, **options):
        self.loaded = set()
        self._blobs = {}
        inputs = self._entries(before)
        self.comparison = SnapshotComparison(inputs, inputs, self._entries(after))
        self.comparison.sift(self.read, **options)
        self.comparison.find_renames(self.read)
        self.changes = self.comparison.changes
        self.files = [summarise(change, self.read) for change in self.changes]
        self.paths = [file.path for file in self.files]

    def read(self, entry):
        self.loaded.add(entry.path)
        return self._blobs[entry.content]

    def patch(self):
        return b"".join(exact_patch(self.changes, self.read))

    def readable(self):
        return readable_patch(self.changes, self.read)

    def plan(self, to, branch=None):
        route, _ = route_to(to, "", self.changes)
        self.application = Application([route], branch, self.comparison.final_folders)
        return self.application.plan(self.read)

    def conflicts(self, to, branch=None):
        return {conflict.path: conflict.reason for conflict in self.plan(to, branch).conflicts}

    def apply(self, to, branch=None):
        plan = self.plan(to, branch)
        assert plan.conflicts == ()
        self.application.carry_out("Apply")
        return {step.path: step.action for step in plan.steps}

    def _entries(self, files):
        folders = {folder for path in files for folder in folders_above(path)}
        entries = [Entry(folder, "folder", 0o755, 0) for folder in folders]
        for path, value in files.items():
            if isinstance(value, Link):
                entries.append(Entry(path, "link", 0o755, 0, content=value.target))
                continue
            data, mode = (value.data, 0o755) if isinstance(value, Script) else (value, 0o644)
            name = hashlib.sha256(data).hexdigest()
            self._blobs[name] = data
            entries.append(Entry(path, "file", mode, 0, len(data), name))
        return sorted(entries, key=lambda entry: entry.path.split("/"))
