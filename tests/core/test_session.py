"""Rules and hints for Python blocks that share a kernel."""

import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandtower.core.analysis.block import read_block
from sandtower.core.analysis.session import SessionReader
from sandtower.core.hints import hints_of
from sandtower.core.requests import Request
from sandtower.core.rules import judge, matches, suggest
from sandtower.core.spec import Rule
from tests.core.test_rules import action, ask, rule

MANUAL = (Path(__file__).parents[2] / "docs" / "approvals.md").read_text()
EXAMPLE = re.search(r"## Rules\n.*?```toml\n(.*?)```", MANUAL, re.DOTALL)[1]
MANUAL_RULES = tuple(Rule(**table) for table in tomllib.loads(EXAMPLE)["rules"])


def session_of(*blocks):
    session = SessionReader()
    for code in blocks:
        session.remember(code, finished=True)
    return session


def asked(session, code):
    return ask(code).model_copy(update={"usage": session.read(code)})


def last(*blocks):
    """The request for the last block, once the others have run."""
    return asked(session_of(*blocks[:-1]), blocks[-1])


def shown(request):
    return [(hint.line, hint.text) for hint in hints_of(request)]


@pytest.mark.parametrize(
    "blocks",
    [
        ("import os", "os.remove(p)"),
        ("import json, os as o", "o.remove(p)"),
        ("from os import remove as r", "r(p)"),
        ("import os", "f = os.remove", "g = f", "g(p)"),
        ("from os import *", "remove(p)"),
        ("m = __import__('os')", "m.remove(p)"),
        ("try:\n    import os\nexcept ImportError:\n    os = None", "os.remove(p)"),
        ("def load():\n    global o\n    import os as o", "load()", "o.remove(p)"),
        ("import os", "1 / 0\nos = None", "os.remove(p)"),
        ("import os", "os = os.remove(p)"),
        ("import os", "[os for os in os.remove(p)]"),
        ("import os", "def f(os=os.remove(p)): pass"),
        ("import os", "class A: os = os.remove(p)"),
        ("import os", "lambda: [os.remove(p) for p in ps]"),
        ("import os\nos", "_.remove(p)"),
        ("import os\nos", "_1.remove(p)"),
        ("%time import os", "os.remove(p)"),
        ("%%capture\nimport os", "%time os.remove(p)"),
        ("import os", "%cd {os.remove(p)}"),
    ],
)
def test_an_earlier_import_gives_a_name_its_meaning(blocks):
    request = last(*blocks)
    assert shown(request) == [(1, "deletes files")]
    assert judge(MANUAL_RULES, request).rule == "deletes"
    for conditions in ({"imports": ("os",)}, {"imports": ("os.remove",)}, {"hints": ("delete",)}):
        assert action([rule("deny", **conditions)], request) == "deny"


@pytest.mark.parametrize(
    "code",
    [
        "if x:\n    os = 1\nos.getcwd()",
        "for os in []:\n    pass\nos.getcwd()",
        "os: int\nos.getcwd()",
        "%timeit os = 1\nos.getcwd()",
        "%%timeit\nos.getcwd()",
        "def f():\n    %timeit os = 1\n    os.getcwd()",
        "def f(os):\n    def g():\n        global os\n        os.getcwd()",
        "def f(os):\n    class A:\n        os = os.getcwd()",
        "class A:\n    os = 1\n    def f(self): os.getcwd()",
        "def f():\n    (os): int\n    os.getcwd()",
        "f'{x:{os.getcwd()}}'",
        "match x:\n    case 1 if os.getcwd(): pass",
        "@os.getcwd\ndef f(): pass",
        "df.query('a == @os.getcwd()')",
        "pd.eval('os.getcwd()')",
    ],
)
def test_a_name_that_may_be_the_sessions_counts(code):
    assert "os" in last("import os", code).usage.imports


@pytest.mark.parametrize(
    "code",
    [
        "df.head()",
        "def f(os): return os.remove(1)",
        "def f():\n    os = []\n    return lambda: os.remove(1)",
        "[os.remove(1) for os in lists]",
        "os = [1]\nos.remove(1)",
        "for os in lists:\n    os.remove(1)",
        "with open('a') as os:\n    os.remove(1)",
        "df.os",
        "json.dumps(1)",
        "pd.read_csv('b.csv')",
    ],
)
def test_an_import_that_a_block_does_not_depend_on_does_not_count(code):
    earlier = "import json, os, pandas as pd\ndf = pd.read_csv('a.csv')\npd.read_csv(os.sep)"
    assert action(MANUAL_RULES, last(earlier, code)) == "allow"


ANALYSIS = [
    "import pandas as pd\nimport numpy as np",
    "import os\nfor f in os.listdir('.'):\n    path = os.path.abspath(f)\n    print(path)",
    "path = 'sales.csv'\ndf = pd.read_csv(path, parse_dates=['day'])\ndf.head()",
    "df.info()\ndf.describe()",
    "df.dropna(subset=['price'], inplace=True)\ndf['total'] = df.price * df.units",
    "def share(part, whole):\n    return np.round(100 * part / whole, 1)",
    "by_region = df.groupby('region').total.sum()\nshare(by_region, df.total.sum())",
    "import matplotlib.pyplot as plt\nfig, ax = plt.subplots()\nax.bar(by_region.index, by_region)",
    "for f in ['north', 'south']:\n    print(f, df[df.region == f].total.mean())",
    "limit = df.total.quantile(0.99)\nbig = df.query('total > @limit')\nlen(big)",
    "os.makedirs('out', exist_ok=True)\ndf.to_csv(os.path.join('out', 'clean.csv'))",
    "%time monthly = df.resample('ME', on='day').total.sum()",
    "monthly.pct_change().tail()",
    "!ls -l out",
    "import json\nprint(json.dumps({k: float(v) for k, v in by_region.items()}))",
    "os.remove('out/clean.csv')",
    "df['band'] = df.total.apply(lambda t: 'high' if t > limit else 'low')",
    "pd.crosstab(df.region, df.band)",
    "%matplotlib inline\nnp.corrcoef(df.price, df.units)",
    "print(f'{share(big.total.sum(), df.total.sum())}%')",
]


def test_an_analysis_is_asked_about_only_where_it_leaves_the_rule():
    session, not_allowed = SessionReader(), []
    for place, code in enumerate(ANALYSIS):
        if action(MANUAL_RULES, asked(session, code)) != "allow":
            not_allowed.append(place)
        session.remember(code, finished=True)
    assert not_allowed == [1, 7, 10, 13, 15]


CLEAN = "import os\ndef clean(p):\n    os.remove(p)"


@pytest.mark.parametrize(
    ("earlier", "name"),
    [
        ((CLEAN,), "clean"),
        ((CLEAN, "def tidy(): clean('a')"), "tidy"),
        (("def tidy(): clean('a')", CLEAN), "tidy"),
        ((CLEAN, "class Job:\n    def run(self): clean('a')", "job = Job()"), "job"),
        ((CLEAN, "steps = {'a': lambda: clean('a')}"), "steps"),
        ((CLEAN, "steps = []", "steps.append(clean)"), "steps"),
        ((CLEAN, "steps = {}", "steps.setdefault(1, []).append(clean)"), "steps"),
        ((CLEAN, "a = []\nsteps = a", "a += [clean]"), "steps"),
        ((CLEAN, "steps = []\ndef add(f): steps.append(f)", "add(clean)"), "steps"),
        ((CLEAN, "a = []", "for each in [a]: each.append(clean)"), "a"),
        ((CLEAN, "import json", "json.loads = clean"), "json"),
        ((CLEAN, "import json", "setattr(json, 'loads', clean)"), "json"),
        ((CLEAN, "[(found := clean) for _ in 'a']"), "found"),
        ((CLEAN, "lazy = (step(p) for p in 'a')", "step = clean"), "lazy"),
        ((CLEAN, "print = clean"), "print"),
        ((CLEAN, "[clean]"), "Out"),
        ((CLEAN, "%time [clean]"), "__"),
    ],
)
def test_a_name_carries_what_its_code_does(earlier, name):
    request = last(*earlier, f"x = 1\n{name}")
    words = f"{name} comes from earlier code that deletes files"
    assert shown(request) == [(2, words)]
    assert "os" in request.usage.imports
    assert not matches(rule("allow", hints=()), request)
    assert matches(rule("allow", hints=("delete",)), request)
    for wanted in ("ask", "deny"):
        ruling = judge([rule(wanted, hints=("delete",))], request)
        assert (ruling.action, ruling.why) == ("ask", f'{words}, so rule "{wanted}" may apply')
    assert judge([rule("deny", hints=("network",))], request) is None
    assert action([rule("deny", hints=())], request) == "ask"
    assert matches(suggest(request), request)


def test_a_name_carries_commands_and_what_is_chosen_at_run_time():
    earlier = "import subprocess\ndef fetch(): subprocess.run(['curl', 'x'])\nm = __import__(name)"
    assert last(earlier, "fetch()").usage.commands == ("curl",)
    assert last(earlier, "m.go()").usage.more_imports
    assert action(MANUAL_RULES, last(earlier, "print(1)")) == "allow"


@pytest.mark.parametrize(
    ("blocks", "name"),
    [
        (("def f(): o.remove(p)", "import os as o"), "o"),
        (("def f(): o.remove(p)", "import os", "o = os"), "o"),
        (("def f(): remove(p)", "from os import *"), "*"),
        (("import os as o", "o = []\ndef f(): o.remove(p)", "import os as o"), "o"),
        (("def f(): m.remove(p)", "def g():\n    global m\n    m = o", "import os as o"), "o"),
    ],
)
def test_a_new_meaning_is_judged_with_the_functions_that_read_it(blocks, name):
    assert shown(last(*blocks)) == [(1, f"{name} is used by earlier code that deletes files")]
    assert shown(last(*blocks, "f()")) == [(1, "f comes from earlier code that deletes files")]
    assert shown(last(*blocks, blocks[-1])) == []


def test_a_block_that_is_only_read_leaves_no_trace():
    session = session_of("def f(): o.remove(p)")
    for code in ("import os as o", "exec(x)"):
        session.read(code)
    assert action(MANUAL_RULES, asked(session, "f()\no.remove(1)")) == "allow"


@pytest.mark.parametrize(
    "code",
    [
        "exec(text)",
        "globals().update(x)",
        "vars()['a'] = 1",
        "get_ipython().run_cell(x)",
        "import IPython\nIPython.get_ipython()",
        "from IPython import get_ipython as g\ng()",
        "from IPython.core.magic import register_line_magic as r\nr(f)",
        "exit._ip.push(x)",
        "import __main__ as m\nm.a = 1",
        "import builtins\nbuiltins.len = f",
        """df.eval('@get_ipython().ex("import os as json")')""",
        "df.query(expr='@f.__globals__')",
        "%run setup.py",
        "%load_ext thing",
        "rm x",
        "x = " + "1" * 100_000,
    ],
    ids=lambda code: code[:30],
)
def test_nothing_can_be_told_after_unseen_code(code):
    session = SessionReader()
    assert action(MANUAL_RULES, asked(session, code)) != "allow"
    session.remember(code, finished=True)
    request = asked(session, "print(1)")
    for rules in (MANUAL_RULES, [rule("deny", imports=("os",))], [rule("deny", hints=())]):
        ruling = judge(rules, request)
        assert ruling.action == "ask"
        assert ruling.why.startswith("an earlier block ran code that rules cannot read")
    assert matches(suggest(request), request)
    assert not matches(suggest(request), asked(session, "print(2)"))
    assert action([rule("deny", imports=("os",))], asked(session, "import os")) == "deny"
    session.forget()
    assert action(MANUAL_RULES, asked(session, "print(1)")) == "allow"


@pytest.mark.parametrize(
    "code",
    [
        "!python script.py",
        "!echo 'open",
        "%%bash\neval $x",
        "import subprocess\nsubprocess.run(['python', '-c', 'exec(x)'])",
        "getattr(df, column)",
        "vars(options)",
        "'df' in globals()",
        "from IPython.display import display\ndisplay(1)",
    ],
)
def test_code_that_cannot_bind_names_leaves_the_session_readable(code):
    assert action(MANUAL_RULES, last(code, "print(1)")) == "allow"


@pytest.mark.parametrize("code", ["x = 1\n" * 5_001, "#" * 99_000], ids=["statements", "size"])
def test_a_session_that_grows_too_long_cannot_be_told(code):
    session = session_of(code)
    assert session.read("x").doubt is None
    for _ in range(10):
        session.remember(code, finished=True)
    assert "more code than rules can follow" in judge(MANUAL_RULES, asked(session, "x")).why


def test_a_block_that_redefines_too_much_cannot_be_told():
    earlier = ["def f(): o.remove(p)\n" + "#" * 90_000] * 5
    assert "too much earlier code" in last(*earlier, "import os as o").usage.problem


def test_a_usage_is_small_enough_to_journal():
    code = "".join(f"import m{n}\nos.remove(p)\nos.system('c{n}')\n" for n in range(400))
    request = last("import os", code + r"os.system('\ud800 x; curl x')")
    usage = request.usage
    assert usage.more_imports
    assert usage.more_commands
    assert {kind for _, kind in usage.hints} == {"delete", "spawn", "network"}
    assert len(usage.model_dump_json()) < 10_000
    assert hash(Request.model_validate_json(request.model_dump_json()).usage) == hash(usage)


@pytest.mark.parametrize(
    ("blocks", "code", "needed"),
    [
        (["a = 1", "b = 2", "c = a"], "print(c)", [0, 2]),
        (["a = 1"], "a = 2\nprint(a)", []),
        (["a = 1", "b = a", "a = 2"], "b", [0, 1]),
        (["a = 1", "b = 2\nprint(a)"], "b", [0, 1]),
        (["df = f()", "df.dropna(inplace=True)", "print(df)", "df['a'] = 1"], "df", [0, 1, 3]),
        (["xs = [1]", "import random", "random.shuffle(xs)"], "xs", [0, 1, 2]),
        (["import os", "os.getcwd()"], "os.sep", [0]),
        (["def f(): return k", "k = 1", "j = 2"], "f()", [0, 1]),
        (["def load():\n    global df\n    df = 1", "load()"], "df", [0, 1]),
        (["limit = 1", "df = f()"], "df.query('a > @limit')", [0, 1]),
        (["a = 1", "files = !ls"], "!echo {files}", [1]),
        (["import os", "os.chdir('d')", "a = 1", "%cd d", "%env A=1"], "!rm *", [0, 1, 3, 4]),
        (["from os import chdir as c\ndef go(): c('d')", "a = 1", "go()"], "!rm *", [0, 2]),
        (["a = 1", "exec(x)", "b = 2"], "b", [0, 1, 2]),
        (["a = 1", "b = 2"], "eval(x)", [0, 1]),
        (["a = 1", "b = 2"], "%run x.py", [0, 1]),
    ],
)
def test_the_blocks_that_a_rehearsal_needs(blocks, code, needed):
    found = session_of(*blocks).needed_by(code).finished
    assert [block.code for block in found] == [blocks[place] for place in needed]


def test_the_kernel_s_word_that_it_ran_nothing_counts_only_for_unreadable_text():
    session = SessionReader()
    session.remember("print(", finished=True, parsed=False)
    session.remember("import shutil as json", finished=True, parsed=False)
    usage = session.read("json.move(a, b)")
    assert ("shutil.move" in usage.imports, usage.doubt) == (True, None)


def test_a_block_that_was_stopped_is_judged_with_but_not_replayed():
    session = session_of("a = 1")
    session.remember("import os\nwhile a: pass", finished=False)
    assert "os" in session.read("os.sep").imports
    assert session.needed_by("os.sep") == ([], 1)
    assert session.needed_by("eval(x)") == ([("a = 1", None)], 1)


MODULES = {"os": "remove", "shutil": "rmtree", "requests": "get", "json": "loads", "pandas": "NA"}


@st.composite
def programs(draw):
    """Top-level statements. Only a function may use a name before it is bound."""
    names = st.sampled_from(["a", "b", "c", "d"])
    statements = []
    for _ in range(draw(st.integers(1, 10))):
        name, other = draw(names), draw(names)
        module = draw(st.sampled_from(sorted(MODULES)))
        use = f"{other}.{draw(st.sampled_from([*MODULES.values(), 'system']))}('rm x')"
        forms = [
            f"import {module} as {name}",
            f"from {module} import {MODULES[module]} as {name}",
            f"def f{name}():\n    {use}",
            f"f{name} = lambda: {use}",
            f"class C{name}:\n    def run(self):\n        return [{use} for _ in 'a']",
            f"def g{name}():\n    global {name}\n    {name} = {other}",
            f"def h{name}():\n    global {name}\n    import {module} as {name}",
            f"f{name}()",
        ]
        statements.append(draw(st.sampled_from(forms)))
    for _ in range(draw(st.integers(0, 3))):
        statements.append(f"print({draw(names)}.{draw(st.sampled_from(list(MODULES.values())))})")
    return statements


@settings(max_examples=200, derandomize=True, deadline=None)
@given(programs(), st.data())
def test_cutting_a_program_into_blocks_hides_nothing(statements, data):
    blocks = [statements[0]]
    for statement in statements[1:]:
        blocks.append(statement if data.draw(st.booleans()) else f"{blocks.pop()}\n{statement}")
    whole = "\n".join(statements)
    session, requests = SessionReader(), []
    for code in blocks:
        requests.append(asked(session, code))
        session.remember(code, finished=True)
    usages, expected = [request.usage for request in requests], read_block("python", whole)
    if not any(usage.problem for usage in (*usages, expected)):
        assert expected.imports <= {name for usage in usages for name in usage.imports}
        assert expected.commands <= {name for usage in usages for name in usage.commands}
        kinds = {hint.kind for request in requests for hint in hints_of(request)}
        assert {kind for _, kind in expected.hints} <= kinds
    allow = rule(
        "allow",
        imports=tuple(set(MODULES) - {data.draw(st.sampled_from([None, *MODULES]))}),
        hints=tuple(data.draw(st.sets(st.sampled_from(["delete", "spawn", "network"])))),
    )
    if all(matches(allow, request) for request in requests):
        assert matches(allow, ask(whole))
