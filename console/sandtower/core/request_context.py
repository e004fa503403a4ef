"""What a person needs beside a request to decide it, and how that changes while it waits."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from sandtower.core import events as ev
from sandtower.core.blocks import Block, Code, name_failure
from sandtower.core.outcomes import name_outcome
from sandtower.core.passages import split_reply
from sandtower.core.requests import Request, RequestContext
from sandtower.core.text import digest

_TOKEN = re.compile(r"\w+|\S")
_COMPARED = 10_000  # characters at each end of a block


def context_of(
    request: Request,
    prompt: str,
    said: ev.Intervened | None,
    replies: Sequence[ev.Replied],
    result: ev.BlockFinished | ev.ToolFinished | None,
) -> RequestContext:
    """`replies` are the task's latest, newest first."""
    reason, is_reasoning = "", False
    if replies:
        reply = _reply_with(request, replies)
        reason = _prose_of(reply.text)
        if not reason and reply.reasoning.strip():
            reason, is_reasoning = reply.reasoning.strip(), True
    status, output = _in_words(result) if result else (None, "")
    return RequestContext(
        prompt=prompt,
        prompt_sha256=digest(prompt),
        message=said.text if said else None,
        reason=reason or None,
        reason_is_reasoning=is_reasoning,
        last_status=status,
        last_output=output,
    )


def is_retry(previous: Block, code: Code) -> bool:
    """Whether the code is much like a block that did not succeed.

    They are alike if they share half of their pairs of neighbouring words and signs.
    """
    if previous.outcome == "ok" or previous.language != code.language:
        return False
    before, after = _pairs(previous.code), _pairs(code.code)
    shared = (before & after).total()
    return 4 * shared >= before.total() + after.total()


def _pairs(code: str) -> Counter[tuple[str, str]]:
    if len(code) > 2 * _COMPARED:
        code = code[:_COMPARED] + code[-_COMPARED:]
    return Counter(pairwise(["", *_TOKEN.findall(code)]))


def _reply_with(request: Request, replies: Sequence[ev.Replied]) -> ev.Replied:
    """In a team of several, another agent may have spoken since the code was written."""
    latest = replies[0]
    if request.kind == "code":
        code = request.content.strip()
        for reply in replies:
            if reply.turn == latest.turn and code in reply.text:
                passages = split_reply(reply.text)
                if any(p.language is not None and p.text.strip() == code for p in passages):
                    return reply
    return latest


def _prose_of(reply: str) -> str:
    lines = reply.split("\n")
    while lines and lines[-1].startswith(ev.TOOL_CALL):
        lines.pop()
    passages = split_reply("\n".join(lines))
    return "\n".join(passage.text for passage in passages if passage.language is None).strip()


def _in_words(result: ev.BlockFinished | ev.ToolFinished) -> tuple[str, str]:
    if isinstance(result, ev.ToolFinished):
        return "the tool returned" if result.ok else "the tool failed", result.output
    block = result.block
    # The status says as much, and the error's own last line is worth the room.
    output = block.output.removesuffix(name_failure(block.exit_code))
    return name_outcome(block.outcome, block.exit_code), output
