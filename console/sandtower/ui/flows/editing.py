"""Changing a block before it runs."""

import asyncio
import os
import shlex
import tempfile
from pathlib import Path

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.requests import Request
from sandtower.core.text import has_hidden
from sandtower.ui.dialogs.form import Editor
from sandtower.ui.draw.diff import Diff
from sandtower.ui.draw.line import Span
from sandtower.ui.draw.rows import Listing, Section, subheading
from sandtower.ui.flows.context import FlowContext

_IN_PLACE = 64_000  # characters; the built-in editor is slow beyond


async def edit_code(
    ui: FlowContext, request: Request, draft: str, outside: bool, unread: int
) -> str | None:
    """The code that the operator wants to run instead, or None."""
    if outside or len(draft) > _IN_PLACE:
        code = await _in_own_editor(ui, request, draft)
        return code if await _confirmed(ui, request, code) else None

    async def accept(text: str) -> str | None:
        if not text.strip():
            raise UsageError("There is no code left. To run nothing, deny the request.")
        below = unread and editor.area.max_scroll_y > editor.area.scroll_y
        return "" if not below or await _confirmed(ui, request, text) else None

    heading = f"Edit request {request.id} of {request.task_name}"
    editor = Editor(ui.state, heading, draft, accept, "approve and run this")
    if has_hidden(draft):
        note = "Hidden characters are spelled out here, and run as spelled."
        editor.notes = [[Span(note, "bold")]]
    return editor.area.text if await editor.ask(ui.app) else None


async def _confirmed(ui: FlowContext, request: Request, code: str) -> bool:
    whole = Listing(code, language=request.language, numbered=True)
    parts: list[Section] = [Diff(request.content, code), subheading("All that will run"), whole]
    return await ui.confirm(f"Run request {request.id} as edited?", parts, "approve")


async def _in_own_editor(ui: FlowContext, request: Request, draft: str) -> str:
    try:
        editor = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "") or ["vi"]
    except ValueError as error:
        raise UsageError(f"$EDITOR is not a command: {error}. Mend it.") from None
    try:
        with tempfile.TemporaryDirectory(prefix="sandtower-") as folder:
            file = Path(folder, "block.py" if request.language == "python" else "block.sh")
            await asyncio.to_thread(file.write_bytes, draft.encode())
            status, _ = await ui.terminal.lend([*editor, str(file)])
            if status:
                ended = f"{editor[0]} ended with status {status}."
                raise SandtowerError(f"{ended} Nothing was decided.")
            return (await asyncio.to_thread(file.read_bytes)).decode()
    except (OSError, UnicodeDecodeError) as error:
        raise SandtowerError(f"The edited code cannot be read: {error}") from None
