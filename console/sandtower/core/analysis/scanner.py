"""Splits a shell script into its simple commands, wherever they are nested."""

import re
from dataclasses import dataclass, field

from sandtower.core.analysis.usage import Unreadable

_DEEPEST = 40
_BLANK = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_REDIRECT = re.compile(r"[0-9]{0,4}(<<<|<<-?|>>|<>|>\||[<>]&?)(?!\()")
_OPERATOR = re.compile(r";;&?|;&|&&|\|\||\|&?|[;&\n()]")
_PLAIN = re.compile(r"[^ \t\n;&|()<>'\"\\$`]+")
_QUOTED_PLAIN = re.compile(r"[^\"\\$`}]+|.", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_EXPANDS = re.compile(r"[*?]|\[.|\{.")
_FUNCTION = re.compile(r"[ \t]*\)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_KEYWORDS = frozenset(
    {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "{", "}", "!", "esac"}
)


@dataclass(frozen=True)
class Word:
    """One word of a command."""

    text: str  # without its quotes
    line: int
    fixed: bool = True  # False if a variable, a substitution or a glob changes it
    quoted: bool = False


@dataclass
class ShellCommand:
    """A simple command: its words, with the assignments and redirections around them."""

    words: list[Word] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)  # those that it sets
    files: list[Word] = field(default_factory=list)  # of its redirections
    stdin: Word | None = None  # a here-document
    piped: bool = False  # reads the output of the command before it
    background: bool = False


def scan(script: str) -> list[ShellCommand]:
    commands: list[ShellCommand] = []
    _Scanner(script, commands, line=1, depth=0).commands(nested=False)
    return commands


class _Scanner:
    def __init__(self, text: str, found: list[ShellCommand], line: int, depth: int) -> None:
        self.text = text
        self.found = found
        self.line = line
        self.depth = depth
        self.at = 0
        self.documents: list[tuple[ShellCommand, Word, bool]] = []  # to read after this line

    def commands(self, nested: bool) -> None:
        """Read to the end of the text, or if `nested`, to the closing parenthesis."""
        self._descend()
        command = self._begin()
        in_patterns = False  # between `case x in` or `;;` and the next `)`
        while True:
            self._take(_BLANK)
            if self.at == len(self.text):
                if nested:
                    raise Unreadable("a parenthesis is not closed")
                break
            if redirect := self._take(_REDIRECT):
                self._redirect(command, redirect[1])
            elif not (operator := self._take(_OPERATOR)):
                word = self._word()
                if in_patterns:
                    in_patterns = word.quoted or word.text != "esac"
                else:
                    in_patterns = _add(command, word)
            elif operator[0] == "\n":
                self._read_documents()
                command = self._begin(piped=command.piped and not command.words)
            elif in_patterns:
                in_patterns = operator[0] != ")"
            elif operator[0] == ")":
                if not nested:
                    raise Unreadable(f"a stray parenthesis, line {self.line}")
                break
            elif operator[0] == "(":
                if len(command.words) == 1 and self._take(_FUNCTION):
                    command.words.clear()
                else:
                    self.commands(nested=True)
            else:
                command.background = operator[0] == "&" and not self.text.startswith(">", self.at)
                in_patterns = operator[0] in (";;", ";;&", ";&")
                command = self._begin(piped=operator[0] in ("|", "|&"))
        if in_patterns:
            raise Unreadable("a case is not closed")
        self.depth -= 1

    def _begin(self, piped: bool = False) -> ShellCommand:
        self.found.append(ShellCommand(piped=piped))
        return self.found[-1]

    def _descend(self) -> None:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise Unreadable("it is nested too deeply")

    def _advance(self, to: int) -> str:
        passed = self.text[self.at : to]
        self.line += passed.count("\n")
        self.at += len(passed)
        return passed

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self._advance(match.end())
        return match

    def _redirect(self, command: ShellCommand, operator: str) -> None:
        self._take(_BLANK)
        target = self._word()
        if operator == "<<<":
            command.stdin = target
        elif operator.startswith("<<"):
            self.documents.append((command, target, operator == "<<-"))
        else:
            command.files.append(target)

    def _read_documents(self) -> None:
        documents, self.documents = self.documents, []
        for command, mark, indented in documents:
            tabs = r"\t*" if indented else ""
            end = re.compile(rf"^{tabs}{re.escape(mark.text)}$", re.M).search(self.text, self.at)
            line = self.line
            body = self._advance(end.start() if end else len(self.text))
            self._advance(end.end() + 1 if end else self.at)
            if indented:
                body = re.sub(r"(?m)^\t+", "", body)
            fixed = True
            if not mark.quoted:
                if body.endswith("\\\n") or "\\\n" in body.replace(" \\\n", ""):
                    raise Unreadable("shells differ on where its here-document ends")
                body, fixed = _Scanner(body, self.found, line, self.depth)._expanding(None)
            command.stdin = Word(body, line, fixed)

    def _word(self) -> Word:
        start, line = self.at, self.line
        parts, fixed, quoted = [], True, False
        while self.at < len(self.text):
            char = self.text[self.at]
            if plain := self._take(_PLAIN):
                parts.append(plain[0])
                fixed &= plain[0] == "[[" or not _EXPANDS.search(plain[0])
            elif char == "'":
                end = self.text.find("'", self.at + 1)
                if end < 0:
                    raise Unreadable(f"a quote is not closed, line {self.line}")
                parts.append(self._advance(end + 1)[1:-1])
                quoted = True
            elif char == '"':
                self.at += 1
                text, unchanged = self._expanding('"')
                parts.append(text)
                fixed, quoted = fixed and unchanged, True
            elif char == "\\":
                escaped = self._advance(self.at + 2)[1:]
                parts.append(escaped.strip("\n"))
                quoted |= escaped != "\n"
            elif self.text.startswith("$'", self.at):
                self.at += 1
                if self.text[self.text.find("'", self.at + 1) - 1] == "\\":
                    raise Unreadable(f"shells differ on where a quote ends, line {self.line}")
                fixed = False
            elif char in "$`" or self.text.startswith(("<(", ">("), self.at):
                parts.append(self._expansion())
                fixed = False
            else:
                break
        if self.at == start:
            raise Unreadable(f"a word is missing, line {line}")
        return Word("".join(parts), line, fixed, quoted)

    def _expanding(self, closer: str | None) -> tuple[str, bool]:
        """Text in which only expansions count, up to `closer`, and whether it has none."""
        self._descend()
        parts, fixed = [], True
        while self.at < len(self.text) and self.text[self.at] != closer:
            char = self.text[self.at]
            if char in "$`":
                parts.append(self._expansion())
                fixed = False
            elif char == "\\":
                pair = self._advance(self.at + 2)
                parts.append(pair[1:].strip("\n") if pair[1:] in f"$`\\\n{closer or ''}" else pair)
            elif char == '"' and closer == "}":
                self.at += 1
                self._expanding('"')
            elif plain := self._take(_QUOTED_PLAIN):
                if closer == "}" and re.search(r"'|[<>]\(", plain[0]):
                    raise Unreadable(f"shells differ on this ${{...}}, line {self.line}")
                parts.append(plain[0])
        if closer and not self._advance(self.at + 1):
            raise Unreadable(f"a closing {closer} is missing")
        self.depth -= 1
        return "".join(parts), fixed

    def _expansion(self) -> str:
        """Collects the commands inside it, and returns a stand-in for its value."""
        line = self.line
        if self.text[self.at] == "`":
            if not (match := self._take(_BACKTICKS)):
                raise Unreadable(f"a backtick is not closed, line {line}")
            inner = re.sub(r"\\([`$\\])", r"\1", match[1])
            _Scanner(inner, self.found, line, self.depth).commands(nested=False)
        elif self.text.startswith("$((", self.at) and (end := self._end_of_sum()):
            _Scanner(self._advance(end)[3:-2], self.found, line, self.depth)._expanding(None)
        elif self.text.startswith("(", self.at + 1):
            self.at += 2
            waiting, self.documents = self.documents, []
            self.commands(nested=True)
            self.documents = waiting
        elif self.text.startswith("${", self.at):
            self.at += 2
            self._expanding("}")
        else:
            self.at += 1
            return "$"
        return "$x"

    def _end_of_sum(self) -> int | None:
        """Where `$((...))` ends, or None if it is a substitution that starts with a subshell."""
        open_count = 0
        for match in re.compile(r"[()]").finditer(self.text, self.at + 2):
            open_count += 1 if match[0] == "(" else -1
            if not open_count:
                return match.end() + 1 if self.text.startswith(")", match.end()) else None
        raise Unreadable("a parenthesis is not closed")


def _add(command: ShellCommand, word: Word) -> bool:
    """Add a word to its command, leaving out the shell's grammar. True if case patterns follow."""
    words = command.words
    bare = "" if word.quoted else word.text
    opener = words[0].text if words and not words[0].quoted else ""
    if not words and _ASSIGNMENT.match(word.text):
        command.variables.append(word.text.partition("=")[0].rstrip("+"))
    elif opener == "case" and len(words) == 2 and bare == "in":
        words.clear()
        return True
    elif opener == "function":
        words.clear()
    elif opener in ("for", "select") and len(words) == 2 and bare == "do":
        command.variables.append(words[1].text)
        words.clear()
    elif words or bare not in _KEYWORDS:
        words.append(word)
    return False
