"""Rules and hints for IPython's own syntax."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandtower.core.analysis.session import SessionReader
from sandtower.core.analysis.usage import SessionUsage
from sandtower.core.hints import hints_of
from sandtower.core.rules import judge, matches
from tests.core.test_rules import action, ask, rule
from tests.core.test_session import MANUAL_RULES, last


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("!rm x", 1),
        ("!!rm x", 1),
        ("\nx = 1\nout = !rm x", 3),
        ("a, b = %sx rm x", 1),
        ("%system rm x", 1),
        ("%rm x", 1),
        ("%ls a; rm x", 1),
        ("for p in ps:\n    !rm x", 2),
        ("s = '''\n!ls\n'''\n!rm x", 4),
        ("y = (1\n  % 2)  # why?\n!rm x", 3),
        ("!echo a\\'s \\(\n!rm x", 2),
        ("!{{ rm x; }}", 1),
        ("!find . -exec rm {} +", 1),
        ("%%bash\nls\nrm x", 3),
        ("\n%%sh\nrm x", 3),
        ("%%script sh\nrm x", 2),
        ("%%capture out\n%%time\n!rm x", 3),
        ("%time !rm x", 1),
    ],
)
def test_a_shell_line_is_a_subprocess(code, line):
    request = last(code)
    assert [hint.line for hint in hints_of(request) if hint.kind == "delete"] == [line]
    assert judge(MANUAL_RULES, request).rule == "deletes"
    assert action([rule("deny", commands=("rm",))], request) == "deny"
    assert not matches(rule("allow", imports=("pandas",)), request)


def test_a_rule_can_allow_listed_commands():
    allow = rule("allow", imports=("subprocess",), commands=("ls", "awk", "pip"))
    for code in ("!ls -l", "%ll", "!awk '{print $1}' a", "%pip list"):
        assert matches(allow, last(code))
    for code in ("!ls {folder}", "!ls $folder", "!ls '{folder}'", "!ls {'; rm x'}", "!cat a"):
        assert not matches(allow, last(code))
    assert "network" in {hint.kind for hint in hints_of(last("%pip install x"))}


@pytest.mark.parametrize(
    "code",
    [
        "%time os.remove(p)",
        "x = %time os.remove(p)",
        "%timeit -n1 -r 1 -q os.remove(p)",
        "%prun -s cumulative os.remove(p)",
        "%%time\nos.remove(p)",
        "%%timeit os.remove(p)\npass",
        "%%capture --no-stderr\nos.remove(p)",
        "!echo {os.remove(p)}",
        "!echo {os.remove(p)} }",
        "%%writefile {os.remove(p)}\ntext",
        "%env A={os.remove(p)}",
        "%time '''a';os.remove(p);'b'''",  # IPython splits the quotes apart
    ],
)
def test_python_inside_a_magic_is_read(code):
    assert action([rule("deny", hints=("delete",))], last("import os", code)) == "deny"


@pytest.mark.parametrize(
    "code",
    [
        "%matplotlib inline\nimport pandas",
        "%config InlineBackend.figure_format = 'retina'",
        "%cd data\n%pwd\n%who\n%whos",
        "df.head?\n??len\n%time?",
        "%%writefile a.py\nimport os\nos.remove(p)",
        "s = '''\n!rm x\n'''",
        "y = (1\n%rm)",
    ],
)
def test_harmless_syntax_is_allowed(code):
    assert action(MANUAL_RULES, last(code)) == "allow"


@pytest.mark.parametrize(
    "code",
    [
        "rm x",
        "pip install x",
        "%time rm x",
        "%run x.py",
        "%%javascript\n1",
        "%%script perl\n1",
        "%%bash --out a\nls",
        "%config InlineBackend.a = f()",
        "%config Shell.a = 'b'",
        "%matplotlib module://mine",
        "%timeit -v os 1",
        "%ls {folder}",
        "%ls {{f()}}",
        "!echo a \\\nb",
        "!echo \u202ea",
        "!echo a\x0cimport os",
        "!echo (\nos = 1\n# )\nx?",
        "!echo a?",
        "if x: !ls",
        "/print 1",
        ">>> print(1)",
        "  !ls",
        "%time " * 10 + "1",
        "!ls\n" * 1_001,
        "x\n" * 10_001,
    ],
    ids=lambda code: code[:30],
)
def test_other_syntax_cannot_be_told(code):
    ruling = judge([rule("allow")], last(code))
    assert ruling.action == "ask"
    assert ruling.why.startswith("the code cannot be parsed")


def test_a_problem_names_its_magic_and_line():
    assert last("x = 1\n%run a.py").usage.problem.endswith("%run does, line 2")


def test_code_that_cannot_be_told_keeps_its_hints():
    for code in ("rm x", "%run a.py\n!rm x"):
        assert [hint.kind for hint in hints_of(last(code))] == ["delete"]


def test_without_a_kernel_a_magic_cannot_be_parsed():
    assert judge(MANUAL_RULES, ask("%pwd")).why.startswith("the code cannot be parsed")


PIECES = [
    *"!%?{}$()[]'\"\\#=,;: \n\n\n\0",
    "    ",
    "'''",
    "%%",
    "time ",
    "bash",
    "os",
    "x",
    "if x:",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=3))
def test_any_text_can_be_read_and_remembered(blocks):
    session = SessionReader()
    for code in blocks:
        usage = session.read(code)
        assert SessionUsage.model_validate_json(usage.model_dump_json()) == usage
        assert all(1 <= line <= code.count("\n") + 1 for line, _ in usage.hints)
        assert {block.code for block in session.needed_by(code).finished} <= set(blocks)
        session.remember(code, finished=True)
