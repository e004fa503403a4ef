"""Printing one of a task's files."""

import sys
from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import TaskName
from sandtower.client.files import TaskFiles
from sandtower.core.errors import UsageError
from sandtower.core.text import one_line


async def cat(
    task: TaskName,
    path: Annotated[str, Parameter(name="PATH", help="From `sandtower files`.")],
    /,
    *,
    call: Invocation = PLAIN,
) -> None:
    """Print one of a task's files. Redirected, its bytes are unchanged."""
    async with await call.connect() as connection, await TaskFiles.open(connection, task) as files:
        data = await files.read(path)
    if call.json:
        output.show_json({"path": path, "size": len(data), "text": _as_text(data, path)})
    elif sys.stdout.isatty():
        output.show_document(_as_text(data, path))
    else:
        sys.stdout.buffer.write(data)


def _as_text(data: bytes, path: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise UsageError(
            f"{one_line(path)} is not UTF-8 text. Redirect it to a file, without --json."
        ) from None
