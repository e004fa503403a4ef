import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.requests import Request
from sandtower.core.rules import judge, matches, suggest
from sandtower.core.spec import Rule
from sandtower.core.text import digest
from sandtower.settings.config import format_rule, parse_rule


def ask(content, language="python", kind="code", task_name="report"):
    return Request(
        id="1",
        task="t",
        task_name=task_name,
        kind=kind,
        content=content,
        sha256=digest(content),
        at=0,
        language=language if kind == "code" else None,
    )


def rule(action, **conditions):
    return Rule(name=action, action=action, **conditions)


def action(rules, request):
    ruling = judge(rules, request)
    return ruling and ruling.action


@given(st.lists(st.sampled_from(["allow", "ask", "deny"])))
def test_the_strictest_match_wins_in_any_order(actions):
    strictest = max(actions, key=["allow", "ask", "deny"].index, default=None)
    ruling = judge(map(rule, actions), ask("print(1)"))
    assert (ruling and (ruling.action, ruling.rule)) == (strictest and (strictest, strictest))


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        ("print(1)", True),
        ("import pandas as pd, matplotlib.pyplot as plt\nplt.plot(pd.NA)", True),
        ("from pandas.io import json", True),
        ("__import__('pandas')", True),
        ("import pandas, os", False),
        ("import pandasql", False),
        ("import matplotlib", False),
        ("def f():\n    import os", False),
        ("from . import x", False),
        ("__import__('os')", False),
        ("__import__('o' + 's')", False),
        ("load = __import__", False),
        ("exec('import os')", False),
        ("globals()['__builtins__']", False),
        ("().__class__.__base__.__subclasses__()", False),
        ("getattr(print, '__se' + 'lf__')", False),
        ("import pandas # \u200b", False),
    ],
)
def test_an_allow_rule_needs_every_import_listed(code, allowed):
    assert matches(rule("allow", imports=("pandas", "matplotlib.pyplot")), ask(code)) == allowed


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        ("ls -l *.csv | /usr/bin/wc -l", True),
        ('env X=1 ls "$HOME"', True),
        ("ls; rm x", False),
        ("ls $(rm x)", False),
        ("./ls", False),
        ("$program", False),
        ("l?", False),
        ("{rm,x}", False),
        ("PATH=. ls", False),
        ("env PATH=. ls", False),
        ("for PATH in .; do ls; done", False),
        ("env --unset ls rm x", False),
        ("env -S 'rm x' ls", False),
        ("ls | xargs rm", False),
        ("ls | xargs env", False),
        ("ls | sh", False),
    ],
)
def test_an_allow_rule_needs_every_command_listed(code, allowed):
    listed = rule("allow", commands=("ls", "wc", "env", "xargs", "sh"))
    assert matches(listed, ask(code, "sh")) == allowed


def test_a_list_for_one_language_does_not_allow_the_other():
    assert not matches(rule("allow", imports=("pandas",)), ask("rm -rf .", "sh"))
    assert not matches(rule("allow", commands=("ls",)), ask("open('x', 'w')"))


@pytest.mark.parametrize(
    ("conditions", "language", "code", "expected"),
    [
        ({"imports": ("socket", "ssl")}, "python", "import os, socket", "deny"),
        ({"imports": ("socket",)}, "python", "import os", None),
        ({"imports": ("urllib.request",)}, "python", "import urllib\nurllib.request.x", "deny"),
        ({"imports": ("socket",)}, "sh", "python -c 'import socket'", "deny"),
        ({"imports": ("socket",)}, "python", "__import__(name)", "ask"),
        ({"commands": ("rm",)}, "sh", "ls && sudo ./bin/rm x", "deny"),
        ({"commands": ("rm",)}, "sh", "echo rm", None),
        ({"commands": ("rm",)}, "sh", "$x", "ask"),
        ({"commands": ("rm",)}, "python", "import subprocess as s\ns.run(['rm', x])", "deny"),
        ({"commands": ("rm",)}, "python", "import os\nos.system(line)", "ask"),
        ({"hints": ("delete", "network")}, "sh", "rm x", "deny"),
        ({"hints": ("delete",)}, "sh", "curl example.com", None),
        ({"hints": ("delete",), "language": "python"}, "sh", "rm x", None),
        ({"pattern": "^rm"}, "sh", "ls\nrm x", "deny"),
        ({"task": "rep*"}, "sh", "ls", "deny"),
        ({"task": "other-*"}, "sh", "ls", None),
    ],
)
def test_a_deny_rule_needs_one_use_and_asks_when_it_cannot_tell(
    conditions, language, code, expected
):
    assert action([rule("deny", **conditions)], ask(code, language)) == expected


def test_doubt_about_a_deny_rule_beats_an_allow_rule():
    rules = [rule("allow"), rule("deny", imports=("socket",))]
    assert action(rules, ask("import math")) == "allow"
    assert action(rules, ask("__import__(name)")) == "ask"


def test_what_cannot_be_parsed_is_asked_if_a_rule_could_have_applied():
    broken = ask("import socket\nprint(")
    for could_apply in (
        rule("allow"),
        rule("allow", pattern="print"),
        rule("deny", imports=("a",)),
    ):
        ruling = judge([could_apply], broken)
        assert (ruling.action, ruling.rule) == ("ask", None)
        assert "cannot be parsed" in ruling.why
        assert "line 2" in ruling.why
    assert action([rule("allow"), rule("deny", pattern="socket")], broken) == "deny"
    assert action([rule("allow", language="sh"), rule("allow", hosts=("a.test",))], broken) is None


def test_an_allow_rule_covers_only_the_listed_hints():
    assert matches(rule("allow", hints=()), ask("ls", "sh"))
    assert not matches(rule("allow", hints=()), ask("rm x", "sh"))
    assert matches(rule("allow", hints=("delete",)), ask("rm x", "sh"))
    assert not matches(rule("allow", hints=("delete",)), ask("rm x; curl a.test", "sh"))


def test_an_anchored_allow_pattern_is_about_the_whole_block():
    assert matches(rule("allow", pattern="^ls$"), ask("ls\n", "sh"))
    assert not matches(rule("allow", pattern="^ls$"), ask("ls\nrm x", "sh"))


def test_a_pattern_that_backtracks_without_end_asks():
    assert action([rule("deny", pattern="(a|aa)+$")], ask("a" * 80 + "b")) == "ask"


def test_each_kind_of_rule_decides_only_its_own_requests():
    requests = [
        ask("print(1)"),
        ask("a.example.com:443", kind="network"),
        ask('look_up {"id": 1}', kind="tool"),
    ]
    rules = [
        rule("allow"),
        rule("allow", hosts=("*.example.com",)),
        rule("allow", tools=("look*",)),
    ]
    for own, one in zip(requests, rules, strict=True):
        assert [request for request in requests if matches(one, request)] == [own]
    assert not matches(rule("allow", tools=("look_up",), pattern='"id": 2'), requests[2])


def test_a_denied_host_is_denied_on_every_port():
    request = ask("example.com:8443", kind="network")
    assert matches(rule("deny", hosts=("example.com",)), request)
    assert not matches(rule("allow", hosts=("example.com",)), request)


@pytest.mark.parametrize(
    ("seen", "alike", "other"),
    [
        (ask("import pandas.io"), ask("import pandas"), ask("import pandas, os")),
        (ask("import os\nos.getcwd()"), ask("import os"), ask("import os\nos.remove('x')")),
        (ask("[ -f x ] && ls", "sh"), ask("ls", "sh"), ask("ls; cp a b", "sh")),
        (ask("exec('x')\n"), ask("exec('x')\n"), ask("exec('x')\nimport os")),
        *(
            tuple(ask(text, kind=kind) for text in texts)
            for kind, texts in (
                ("network", ("example.com:443", "example.com:443", "example.com:80")),
                ("tool", ("send {}", 'send {"a": 1}', "send_all {}")),
            )
        ),
    ],
)
def test_a_suggested_rule_covers_its_request_and_little_else(seen, alike, other):
    made = parse_rule(format_rule(suggest(seen)))
    assert [action([made], request) for request in (seen, alike, other)] == ["allow", "allow", None]


@given(st.sampled_from(["python", "sh"]), st.text(min_size=1))
def test_a_suggested_rule_is_valid_and_matches_whatever_the_code(language, code):
    request = ask(code, language)
    assert matches(parse_rule(format_rule(suggest(request))), request)
