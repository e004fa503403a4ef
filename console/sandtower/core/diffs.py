"""What changed between two versions of a text, line by line."""

import difflib
import math


def diff_lines(before: str, after: str, context: int, most_lines: float = math.inf) -> list[str]:
    """The hunks of a unified diff, without the two lines that name the files.

    Comparing takes quadratic time. If the two texts together have more than `most_lines`, they
    are not compared, and the diff replaces every line.
    """
    old = before.removesuffix("\n").split("\n")
    new = after.removesuffix("\n").split("\n")
    if len(old) + len(new) > most_lines:
        header = f"@@ -1,{len(old)} +1,{len(new)} @@"
        return [header, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    return list(difflib.unified_diff(old, new, n=context, lineterm=""))[2:]


def edit_as_patch(written: str, edited: str) -> str:
    """An operator's edit of a block as a unified diff. It is empty if no line changed."""
    hunks = diff_lines(written, edited, context=3)
    return "\n".join(["--- as written", "+++ as run", *hunks]) if hunks else ""
