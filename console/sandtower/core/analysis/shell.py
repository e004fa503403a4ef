"""What a shell block uses: every command, also behind wrappers such as `env` and `xargs`."""

import re
from collections.abc import Sequence
from itertools import takewhile

from sandtower.core.analysis.scanner import ShellCommand, Word, scan
from sandtower.core.analysis.usage import CodeUsage, HintKind, Unreadable
from sandtower.core.spec import Language

_HINTED: dict[HintKind, re.Pattern[str]] = {
    "delete": re.compile(
        r"(rm|rmdir|unlink|shred|truncate|git (clean|rm)|(find|rsync)( .*)? --?delete)( |$)"
    ),
    "spawn": re.compile(r"(nohup|setsid|disown|screen|tmux|at|crontab|parallel|coproc)( |$)"),
    "network": re.compile(
        r"(curl|wget|nc|ncat|netcat|socat|ssh|scp|sftp|ftp|telnet|ping|dig|nslookup|rsync|npx"
        r"|git (clone|fetch|pull|push)|(\S+ -m pip|pip[\d.x]*|uv|npm|conda|apt|apt-get|apk|cargo)"
        r"( \S+){0,3} (install|download|add|update))( |$)"
    ),
}
# For each command that runs another: its options that take a value, and its own operands.
_WRAPPERS = {
    "builtin": ("", 0),
    "busybox": ("", 0),
    "command": ("", 0),
    "coproc": ("", 0),
    "doas": ("uC", 0),
    "env": ("uCa", 0),
    "exec": ("a", 0),
    "nice": ("n", 0),
    "nohup": ("", 0),
    "setsid": ("", 0),
    "stdbuf": ("ioe", 0),
    "sudo": ("ughpCDRTU", 0),
    "time": ("fo", 0),
    "timeout": ("sk", 1),
    "xargs": ("InPLdEsa", 0),
}
_SHELLS = frozenset({"sh", "bash", "dash", "ash", "ksh", "zsh"})
_PYTHON = re.compile(r"python[\d.]*")
# These run commands that cannot be read from the script.
_OPAQUE = frozenset({"source", ".", "alias", "hash", "watch", "parallel", "flock", "chroot", "su"})
_SETTERS = frozenset({"export", "declare", "typeset", "local", "readonly", "read"})
# Variables that change what a command's name means.
_STEERING = re.compile(r"(PATH|ENV|BASH_ENV|LD_\w+|PYTHON(PATH|HOME|STARTUP))(\+?=|$)")
_SYSTEM_FOLDER = re.compile(r"^(/usr(/local)?)?/s?bin/(?=[^/]+$)")
_MOST_WRAPPERS = 20


def read_shell(code: str, usage: CodeUsage) -> None:
    try:
        for command in scan(code):
            _read_command(command, usage)
    except Unreadable:
        skim_shell(code, usage)
        raise


def skim_shell(code: str, usage: CodeUsage) -> None:
    """Hints by name alone, for a script that cannot be split into commands."""
    for number, line in enumerate(code.split("\n"), 1):
        for part in re.split(r"[;&|(`]|\b(?:then|do|sudo|xargs) ", line):
            _hint(part.strip(), number, usage)


def _hint(text: str, line: int, usage: CodeUsage) -> None:
    usage.hints.update((line, kind) for kind, pattern in _HINTED.items() if pattern.match(text))


def _read_command(command: ShellCommand, usage: CodeUsage) -> None:
    words = command.words
    _note_variables(command.variables, usage)
    for file in command.files:
        if file.text.startswith(("/dev/tcp/", "/dev/udp/")):
            usage.hints.add((file.line, "network"))
    if words and words[0].text in ("for", "select") and not words[0].quoted:
        _note_variables([word.text for word in words[1:2]], usage)
    elif words:
        if command.background:
            usage.hints.add((words[0].line, "spawn"))
        _run(words, command, usage, depth=0)


def _note_variables(names: Sequence[str], usage: CodeUsage) -> None:
    if any(map(_STEERING.match, names)):
        usage.runs_unseen_code()


def _run(words: Sequence[Word], command: ShellCommand, usage: CodeUsage, depth: int) -> None:
    if depth > _MOST_WRAPPERS:
        raise Unreadable("it is nested too deeply")
    if not words or not words[0].fixed:
        usage.runs_unseen_code()
        return
    first, arguments = words[0], words[1:]
    usage.commands.add(_SYSTEM_FOLDER.sub("", first.text))
    name = first.text.rpartition("/")[2]
    _hint(" ".join([name, *(word.text for word in arguments)]), first.line, usage)
    if name in _WRAPPERS:
        inner = _unwrap(name, arguments, usage)
        if inner and name == "xargs":
            inner = [*inner, Word("$x", first.line, fixed=False)]
        if inner:
            _run(inner, command, usage, depth + 1)
    elif name == "find":
        for inner in _find_actions(arguments):
            _run(inner, command, usage, depth + 1)
    elif name in _SHELLS or _PYTHON.fullmatch(name):
        _interpret("sh" if name in _SHELLS else "python", words, command, usage)
    elif name == "eval":
        text = " ".join(word.text for word in arguments)
        _embed("sh", Word(text, first.line, all(word.fixed for word in arguments)), usage)
    elif name == "trap":
        operands = [word for word in arguments if not word.text.startswith("-")]
        if len(operands) > 1:  # a handler, and its signals
            _embed("sh", operands[0], usage)
    elif name in _SETTERS:
        _note_variables([word.text for word in arguments], usage)
    elif name in _OPAQUE:
        usage.runs_unseen_code()


def _unwrap(name: str, arguments: Sequence[Word], usage: CodeUsage) -> Sequence[Word]:
    valued, operands = _WRAPPERS[name]
    at = 0
    while at < len(arguments):
        text = arguments[at].text
        if name == "command" and text in ("-v", "-V"):
            return ()
        if text.startswith("--"):
            if text.startswith("--s") or (text != "--" and "=" not in text):
                usage.runs_unseen_code()  # the next word may be its value, or the command
        elif text.startswith("-"):
            if name == "env" and "S" in text:
                usage.runs_unseen_code()
            takes_value = re.search(f"[{valued}]", text) if valued else None
            if takes_value and takes_value.end() == len(text):
                at += 1  # the next word is its value
        elif name in ("env", "sudo") and "=" in text:
            _note_variables([text], usage)
        elif operands:
            operands -= 1
        else:
            break
        at += 1
    if any(not word.fixed and not word.quoted and "$" in word.text for word in arguments[:at]):
        usage.runs_unseen_code()  # it may split into several words, a command among them
    return arguments[at:]


def _find_actions(arguments: Sequence[Word]) -> list[list[Word]]:
    rest = iter(arguments)
    return [
        list(takewhile(lambda word: word.text not in (";", "+"), rest))
        for word in rest
        if word.text in ("-exec", "-execdir", "-ok", "-okdir")
    ]


def _interpret(
    language: Language, words: Sequence[Word], command: ShellCommand, usage: CodeUsage
) -> None:
    options = list(takewhile(lambda word: word.text.startswith("-"), words[1:]))
    operands = words[1 + len(options) :]
    letters = "".join(word.text[1:] for word in options if not word.text.startswith("--"))
    if {word.text for word in options} & {"--version", "-V"}:
        return
    if "c" in letters and operands and letters.isalpha():
        _embed(language, operands[0], usage)
    elif language == "python" and letters.endswith("m") and operands and operands[0].fixed:
        usage.imports.add(operands[0].text)
    elif operands and not any(word.text in ("-", "-s") for word in options):
        usage.runs_unseen_code()
    elif command.stdin and "c" not in letters:
        _embed(language, command.stdin, usage)
    else:
        usage.runs_unseen_code()
        if command.piped:
            usage.hints.add((words[0].line, "decode"))


def _embed(language: Language, script: Word, usage: CodeUsage) -> None:
    usage.embedded.append((language, script.text, script.line))
    if not script.fixed:
        usage.runs_unseen_code()
        usage.hints.add((script.line, "decode"))
