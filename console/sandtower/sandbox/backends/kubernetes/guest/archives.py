"""Tar streams into and out of the workspace, with no more than the rights of the code's user."""

from __future__ import annotations

import os
import shutil
import stat
import sys
import tarfile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

_CHUNK = 256 << 10


def main(action: str, folder: str) -> None:
    os.chdir(folder)
    try:
        if action == "pack":
            _pack(os.path.basename(folder))
        else:
            _unpack()
    except (OSError, tarfile.TarError) as error:
        sys.exit(str(error))


def _pack(top: str) -> None:
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", bufsize=_CHUNK) as tar:
        _add(tar, ".", top)


def _add(tar: tarfile.TarFile, path: str, name: str) -> None:
    """A block may have taken away its own right to read, which is lent back meanwhile."""
    try:
        member = tar.gettarinfo(path, name)
    except FileNotFoundError:
        return
    if member is None or not (member.isdir() or member.isreg()):
        if member:  # there is none for a socket
            tar.addfile(member)
        return
    mode, needed = stat.S_IMODE(member.mode), 0o500 if member.isdir() else 0o400
    if mode & needed != needed:
        os.chmod(path, mode | needed)
    try:
        if member.isdir():
            tar.addfile(member)
            for entry in sorted(os.listdir(path)):
                _add(tar, f"{path}/{entry}", f"{name}/{entry}")
        else:
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                tar.addfile(member, file)
    finally:
        if mode & needed != needed:
            os.chmod(path, mode)


def _unpack() -> None:
    folders = []
    with tarfile.open(fileobj=sys.stdin.buffer, mode="r|", bufsize=_CHUNK) as tar:
        for member in tar:
            _make_way(member)
            if member.isdir():
                os.makedirs(member.name, exist_ok=True)
                os.chmod(member.name, 0o700)
                folders.append(member)
            elif member.issym():
                os.symlink(member.linkname, member.name)
                os.utime(member.name, (member.mtime,) * 2, follow_symlinks=False)
            elif content := tar.extractfile(member):
                _write(member, content)
    for member in reversed(folders):  # last, since filling a folder changes its time
        _finish(member)


def _make_way(member: tarfile.TarInfo) -> None:
    path = member.name
    if not os.path.lexists(path):
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    elif os.path.islink(path) or not os.path.isdir(path):
        os.unlink(path)
    elif not member.isdir():
        shutil.rmtree(path)


def _write(member: tarfile.TarInfo, content: IO[bytes]) -> None:
    with open(member.name, "xb") as file:
        shutil.copyfileobj(content, file, _CHUNK)
    _finish(member)


def _finish(member: tarfile.TarInfo) -> None:
    os.chmod(member.name, member.mode)
    os.utime(member.name, (member.mtime,) * 2)
