import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.analysis.block import read_block
from sandtower.core.hints import find_hints


def hints(language, code):
    return [(hint.line, hint.kind) for hint in find_hints(language, code)]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import shutil\n\nshutil.rmtree('cache')", [(3, "delete")]),
        ("import shutil as s\ns.rmtree('x')", [(2, "delete")]),
        ("from os import remove as tidy\ntidy('x')", [(2, "delete")]),
        ("from os import *\nremove('x')", [(2, "delete")]),
        ("import os\nsystem = os\nsystem.remove('x')", [(3, "delete")]),
        ("__import__('os').remove('x')", [(1, "delete")]),
        ("import os\ngetattr(os, 'remove')('x')", [(2, "delete")]),
        ("import importlib\nimportlib.import_module('socket')", [(2, "network")]),
        ("from pathlib import Path\nPath('x').unlink()", [(2, "delete")]),
        ("import os\nos.system('rm -r x')", [(2, "delete"), (2, "spawn")]),
        ("import subprocess\nsubprocess.run(['curl', url])", [(2, "network"), (2, "spawn")]),
        ("from urllib import request\nrequest.urlopen(u)", [(2, "network")]),
        ("import pandas\npandas.read_csv('https://example.com/a.csv')", [(2, "network")]),
        ("import base64\nexec(base64.b64decode(s))", [(2, "decode")]),
        ("import builtins\nbuiltins.eval(s)", [(2, "decode")]),
        ("x = 1\ny = 'a\u202eb'", [(2, "hidden")]),
        ("shutil.rmtree('x')\nthis is not Python", [(1, "delete")]),
        ("# os.remove('x')\nprint('shutil.rmtree')", []),
        ("import re\nre.compile('a')\nitems.remove(1)\nframe.eval('a + b')", []),
        ("import urllib.parse\nurllib.parse.quote('é')", []),
    ],
)
def test_python_hints(code, expected):
    assert hints("python", code) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("ls\n/bin/rm -rf x", [(2, "delete")]),
        ("find . -name '*.tmp' -delete", [(1, "delete")]),
        ("ls | xargs -n 1 rm", [(1, "delete")]),
        ('echo "a\nb"\necho $(\ncurl example.com)', [(4, "network")]),
        ("python3 -m pip install x", [(1, "network")]),
        ("pip -q install x", [(1, "network")]),
        ("echo hi > /dev/tcp/example.com/80", [(1, "network")]),
        ("sleep 9 &", [(1, "spawn")]),
        ("echo aGk= | base64 -d | sh", [(1, "decode")]),
        ('eval "$x"', [(1, "decode")]),
        ("python - <<'EOF'\nimport os\nos.remove('x')\nEOF\nls", [(3, "delete")]),
        ("rm x\necho 'unclosed", [(1, "delete")]),
        ("echo rm -rf /; ls 2>&1 && pip list # rm x", []),
        ("ls &>out", []),
        ("cat <<'EOF'\n$(rm x)\nEOF", []),
    ],
)
def test_shell_hints(code, expected):
    assert hints("sh", code) == expected


@pytest.mark.parametrize(
    ("code", "commands"),
    [
        ("a | b && c || d; e & f\ng", "a b c d e f g"),
        ('a "$(b "$(c)")" `d` <(e) ${x:-$(f)} $((1 + $(g)))', "a b c d e f g"),
        ("a $((b) | c)", "a b c"),
        ("X=$(a) Y=1 b >out 2>&1 <$(c)", "a b c"),
        (">out a", "a"),
        ("if a; then b; elif ! c; then d; else { e; }; fi", "a b c d e"),
        ("for x in 1 $(a); do b; done; while c; do (d); done", "a b c d"),
        ("for x do a; done", "a"),
        ("case $x in\n y|z) a;;\n (w) b;;\n *) c\nesac; d", "a b c d"),
        ("f() { a; }; function g { b; }; f", "a b f"),
        ("a <<EOF\n$(b) c\nEOF\nd", "a b d"),
        ("a <<-A <<'B'\n\t`b`\n\tA\n$(c)\nB\nd", "a b d"),
        ("a x#y; b # ; c", "a b"),
        ("r\\m; 'c'p; m\"v\"; l\\\ns", "rm cp mv ls"),
        ("env -u a X=1 sudo -u root nice -n 5 timeout -s KILL 5 b", "env sudo nice timeout b"),
        ("xargs -0I a b", "xargs b"),
        ("command -v a", "command"),
        ("find . -exec a {} \\; -exec b {} +", "find a b"),
        ("bash -ec 'a | b'; trap 'c' EXIT; eval d", "bash a b trap c eval d"),
        ("/usr/bin/a; ./b; /tmp/bin/c", "a ./b /tmp/bin/c"),
        ("[ -f x ] && a", "[ a"),
    ],
)
def test_every_command_is_found(code, commands):
    usage = read_block("sh", code)
    assert usage.commands == set(commands.split())
    assert not usage.problem
    assert not usage.more_commands


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "(" * 5_000),
        ("python", "-" * 90_000 + "1"),
        ("python", "1" + "+1" * 40_000),
        ("python", "x = 1\n" * 20_000),
        ("python", "a\0b"),
        ("python", "# coding: utf-7\nprint(1)"),
        ("sh", "$(" * 30_000),
        ("sh", '"${' * 30_000),
        ("sh", "env " * 10_000 + "ls"),
        ("sh", "eval " * 5_000 + "ls"),
        ("sh", "echo $'a\\'; rm x; '"),
        ("sh", "ls ${x:-<(rm x)}"),
        ("sh", "ls )"),
        ("sh", "ls >"),
    ],
    ids=lambda value: value[:20].encode("unicode_escape").decode(),
)
def test_extreme_code_is_reported_as_unreadable(language, code):
    assert read_block(language, code).problem


PIECES = [*"$(){}`'\"\\\n;&|<>#=* ", "rm", "case", "in", "esac", "<<E", "E", "sh -c", "env", "$(("]


@given(
    st.sampled_from(["python", "sh"]),
    st.text() | st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
)
def test_any_text_gives_hints_on_its_own_lines(language, code):
    assert all(1 <= hint.line <= code.count("\n") + 1 for hint in find_hints(language, code))


SHELLS = [
    "true && {}",
    "echo x | {}",
    "echo $( {} )",
    'echo "${{x:-$( {} )}}"',
    "( {} )",
    "if true; then {}; fi",
    "for x in 1; do {}; done",
    "case x in x) {};; esac",
    "X=$( {} )",
    "f() {{ {}; }}",
]


@given(st.lists(st.sampled_from(SHELLS), max_size=6))
def test_a_command_is_found_at_any_depth(shells):
    code = "rm x"
    for shell in shells:
        code = shell.format(code)
    assert hints("sh", code) == [(1, "delete")]
    assert not read_block("sh", code).problem
