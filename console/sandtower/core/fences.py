"""Reading a model's reply: the code that it wants run, or its answer, or why it is neither."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from sandtower.core.blocks import Code
from sandtower.core.spec import Language

Flaw = Literal["length", "unclosed", "unlabelled", "misplaced", "empty"]

_LANGUAGES: dict[str, Language] = {
    **dict.fromkeys(("python", "python3", "py", "py3"), "python"),
    **dict.fromkeys(("sh", "bash", "shell", "zsh", "shellscript"), "sh"),
}
# With HTML on, a fence that follows a tag such as <details> would be missed.
_MARKDOWN = MarkdownIt("commonmark").disable(["html_block", "inline", "reference"])
_LABEL = re.compile(r"[\s{.]*([\w+#-]*)")
_STRAY_FENCE = re.compile(rf"(?<!`)```++(?:{'|'.join(_LANGUAGES)})\s+\S", re.IGNORECASE)
_THINK_TAG = re.compile(r"(?<!`)<(/?)(think|thinking)>")
_STOP_WORD = re.compile(r"(?<![^\s.!])[*_`]{0,3}TERMINATE[*_`.!]{0,4}\Z")
_PYTHON_TEXT = re.compile(
    r"""\#[^\n]*
    | (?P<quotes>'''|\"\"\") (?:\\.|(?!(?P=quotes)).)*+ (?P<closed>(?P=quotes))?
    | '(?:\\.|[^'\\\n])*+'? | "(?:\\.|[^"\\\n])*+"?""",
    re.VERBOSE | re.DOTALL,
)
_HEREDOC = re.compile(
    r"""(?<!<)<<-?[ ]*['"\\]?(?P<word>[A-Za-z_]\w*+).*?(?:(?P<closed>^\t*(?P=word)$)|\Z)""",
    re.MULTILINE | re.DOTALL,
)
# Each thought and each repaired fence costs one more pass over the reply.
_MOST_PASSES = 16
_CUT_MARK = "\n\n[This reply was cut off at the length limit, and is left out from here.]"
_KEPT_OF_A_CUT_REPLY = 200


@dataclass(frozen=True)
class Reading:
    """Exactly one of the three is set."""

    blocks: tuple[Code, ...] = ()
    answer: str = ""
    flaw: Flaw | None = None


def language_of(label: str) -> Language | None:
    return _LANGUAGES.get(_first_word(label))


def abridge_cut(reply: str) -> str:
    """What stands for a reply that was cut off. The whole may have filled the context window."""
    return reply[:_KEPT_OF_A_CUT_REPLY] + _CUT_MARK


def read_reply(reply: str) -> Reading:
    if reply.endswith(_CUT_MARK):
        return Reading(flaw="length")
    text = _without_thoughts(re.sub(r"\r\n?", "\n", reply))
    blocks = []
    for token in _tokens(text):
        if token.type != "fence":
            if _STRAY_FENCE.search(token.content):
                return Reading(flaw="misplaced")
        elif not _is_closed(token):
            return Reading(flaw="unclosed")
        elif not _first_word(token.info):
            return Reading(flaw="unlabelled")
        elif language := language_of(token.info):
            blocks.append(Code(language=language, code=token.content))
    if blocks:
        written = tuple(block for block in blocks if block.code.strip())
        return Reading(blocks=written) if written else Reading(flaw="empty")
    answer = _STOP_WORD.sub("", text.strip()).rstrip()
    return Reading(answer=answer) if answer else Reading(flaw="empty")


def fence(code: Code) -> str:
    """The block in a fence that nothing inside it can close."""
    marker = _marker_for(code.code)
    body = code.code.removesuffix("\n")
    return f"{marker}{code.language}\n{body}\n{marker}"


def _marker_for(text: str) -> str:
    return "`" * (max(map(len, re.findall("`{3,}", text)), default=2) + 1)


def _first_word(label: str) -> str:
    match = _LABEL.match(label)
    return match[1].lower() if match else ""


def _parse(text: str) -> list[Token]:
    return _MARKDOWN.parse(text + "\n") if "```" in text or "~~~" in text else []


def _span(token: Token) -> range:
    return range(*token.map or (0, 0))


def _is_closed(token: Token) -> bool:
    return len(_span(token)) == token.content.count("\n") + 2


def _tokens(text: str, indented: bool = False) -> Iterator[Token]:
    tokens = _parse(text)
    for _ in range(_MOST_PASSES):
        mended = (_widen(text, token) for token in tokens if token.type == "fence")
        if (wider := next(filter(None, mended), None)) is None:
            break
        text, tokens = wider, _parse(wider)
    for token in tokens:
        if token.type == "code_block" and not indented:
            yield from _tokens(token.content, indented=True)
        else:
            yield token


def _widen(text: str, token: Token) -> str | None:
    """Give a longer fence to a block that a fence inside one of its strings closed too early."""
    language = language_of(token.info)
    if not language or not _is_closed(token) or not _ends_in_string(language, token.content):
        return None
    lines, span = text.split("\n"), _span(token)
    indent = lines[span.start].index(token.markup)
    ends = [n for n in range(span.stop, len(lines)) if lines[n].strip() == token.markup]
    for end in ends[:_MOST_PASSES]:
        body = "\n".join(line[indent:] for line in lines[span.start + 1 : end])
        if not _ends_in_string(language, body):
            for number in (span.start, end):
                lines[number] = lines[number].replace(token.markup, _marker_for(body), 1)
            return "\n".join(lines)
    return None


def _ends_in_string(language: Language, code: str) -> bool:
    if language == "sh":
        return any(not match["closed"] for match in _HEREDOC.finditer(code))
    return any(match["quotes"] and not match["closed"] for match in _PYTHON_TEXT.finditer(code))


def _without_thoughts(text: str) -> str:
    for _ in range(_MOST_PASSES):
        tag = _first_tag_outside_code(text)
        if tag is None:
            return text
        before, after = text[: tag.start()], text[tag.end() :]
        if tag[1]:  # some chat templates write the opening tag themselves
            text = after
            continue
        _, closed, rest = after.partition(f"</{tag[2]}>")
        if closed:
            text = f"{before}\n{rest}"
        else:  # a thought that never ends begins a line; elsewhere the tag is only mentioned
            return text if before.rpartition("\n")[2].strip() else before
    return ""


def _first_tag_outside_code(text: str) -> re.Match[str] | None:
    if not _THINK_TAG.search(text):
        return None
    fenced = {line for token in _parse(text) if token.type == "fence" for line in _span(token)}
    line = position = 0
    for tag in _THINK_TAG.finditer(text):
        line += text.count("\n", position, tag.start())
        position = tag.start()
        if line not in fenced:
            return tag
    return None
