"""One real block, which does to a restored file and its workspace what any task's code would."""

import io
import tarfile
from typing import IO

from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.findings import Finding, fail, ok
from sandtower.core.text import one_line
from sandtower.sandbox.api import CODE_USER, WORKSPACE
from sandtower.sandbox.live import Sandbox

_SECONDS = 60
_RESTORED = {"restored.txt": b"restored\n"}
_EXPECTED = {"restored.txt": b"restored\nedited\n", "made/new.txt": b"RESTORED\n"}
_BLOCK = """
import os
text = open("restored.txt").read()
with open("restored.txt", "a") as file:
    file.write("edited\\n")
os.mkdir("made")
with open("made/new.txt", "w") as file:
    file.write(text.upper())
for path in (".", "restored.txt"):
    os.chmod(path, 0o755)  # which only an owner may do
"""
_FIX = "Every task would fail so. Try without --runtime and --image, or on other machines."


async def try_block(sandbox: Sandbox) -> Finding:
    try:
        await sandbox.put_archive([_pack(_RESTORED)])
        result = await sandbox.run(Code(language="python", code=_BLOCK), Stopwatch(_SECONDS))
        if result.outcome != "ok":
            why = one_line(result.output.strip().rpartition("\n")[2], 300) or result.outcome
            return fail("block", f"A block could not work in {WORKSPACE}: {why}.", _FIX)
        found = await sandbox.read_archive(_unpack)
    except (SandtowerError, tarfile.TarError) as error:
        return fail("block", f"The trial of a block broke off: {one_line(str(error), 300)}", _FIX)
    if found != _EXPECTED:
        return fail("block", "The files that a block wrote did not come back out.", _FIX)
    return ok("block", "It read and edited a restored file and wrote a new one, and both came out.")


def _pack(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.uid, member.gid = len(content), CODE_USER, CODE_USER
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _unpack(stream: IO[bytes]) -> dict[str, bytes]:
    found = {}
    with tarfile.open(fileobj=stream, mode="r|") as tar:
        for member in tar:
            name = member.name.partition("/")[2]
            if name in _EXPECTED and member.isfile() and (file := tar.extractfile(member)):
                found[name] = file.read(1024)
    return found
