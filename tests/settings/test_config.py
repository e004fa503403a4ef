import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.spec import Limits, Rule
from sandtower.settings.config import (
    append_rule,
    format_rule,
    load_config,
    parse_config,
    parse_rule,
    save_theme,
)
from sandtower.settings.table import KEYS

RULE = Rule(name="new", action="deny", pattern=r"\brm\b")
HEAD = '[[rules]]\nname = "a"\naction = "allow"\n'


def test_a_missing_file_gives_the_defaults(home):
    config = load_config(home)
    assert (config.slots, config.idle_exit, config.theme, config.rules) == (64, 600, None, ())
    assert config.limits == Limits()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_consoles_own_settings(home, encoding):
    text = 'slots = 3\ntheme = "café"\nidle_exit = "5m"\n[keys]\nkill = ["X", "f8"]\n'
    text += '[limits]\nprompt = "2m"\ntasks = 20_000\n'
    home.config.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    config = load_config(home)
    assert (config.slots, config.theme, config.idle_exit) == (3, "café", 300)
    assert config.keys == {"kill": "X,f8"}
    assert config.limits == Limits(prompt=2 << 20, tasks=20_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# memroy\n\nmemroy = 1", "line 3, memroy: unknown key. Did you mean memory?"),
        ("[profiles.a]\ncpus = 1\n[profiles.b]\ncpus = 0", "line 4, cpus: '0' is not a number"),
        ("[profile.a]\ncpus = 1", "line 1, profile: expected text"),
        ("[limits]\ntask = 1", "line 2, task: unknown key. Did you mean tasks?"),
        ("[defaults]\nslots = 3", "line 2, slots: this belongs at the top"),
        ("cpus = 1\n[defaults]\ncpus = 2", "line 3, cpus: this is also set at the top"),
        ("slots = true", "line 1, slots: expected text"),
        ("cpus = nan", "line 1, cpus: 'nan' is not a number"),
        ('prompt = "a"', "line 1, prompt: unknown key"),
        ('profile = "fsat"\n[profiles.fast]', "line 1, profile: there is no profile 'fsat'. Did"),
        ("\nmemory = 2g", "line 2: this is not TOML"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ('setup = """\n[[rules]]\npids = 0\n"""\npids = 0', "line 5, pids"),
        ('[rules]\nname = "a"', "line 1, rules: expected a list of rules"),
        (HEAD + 'import = ["a"]', "line 4, import: unknown key. Did you mean imports?"),
        (HEAD + 'pattern = "("', "line 4, pattern: this is not a regular expression"),
        (HEAD + 'pattern = "\\brm"', "line 4, pattern: in double quotes"),
        (HEAD + 'hints = ["deleet"]', "line 4, hints: 'deleet' is not one of delete,"),
        (HEAD + 'hints = ["hidden"]', "line 4, hints: a rule never allows"),
        (HEAD + 'commands = ["git status"]', "line 4, commands: 'git status' is more than"),
        (HEAD + HEAD, 'line 5, name: two rules are named "a"'),
        (HEAD + 'hosts = ["a.test"]\nimports = []', "line 5, imports: a rule with hosts cannot"),
        (HEAD + 'tools = ["a"]\nhints = []', "line 5, hints: a rule with tools cannot"),
        (HEAD + 'language = "sh"\nimports = ["os"]', "line 5, imports: imports alone cannot"),
        (HEAD + "hosts = []", "line 4, hosts: with an empty list"),
        (HEAD + 'hosts = ["https://a.test/"]', "line 4, hosts: A host is wanted"),
        (HEAD + '\n[[rules]]\nname = "b"', "line 5, rules: this rule has no action"),
        ('rules = [\n{name="a", action="ask"},\n{name="b", acton="ask"},\n]', "line 3, acton"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistakes_are_refused_with_file_and_line(desk, text, message):
    desk.configure(text)
    refusal = desk.refusal(load_config, desk.home)
    assert refusal.startswith(str(desk.home.config))
    assert message in refusal


TOML_VALUES = ["1", "-1", '""', '"a"', "[]", "[[1]]", "{}", "{a=1}", "[{}]", "inf", "2020-01-01"]


@given(
    st.sampled_from(["", "[defaults]", "[profiles.a]", "[limits]", "[keys]", HEAD]),
    st.sampled_from([*KEYS, "slots", "profiles", "limits", "keys", "hints", "language", "hosts"]),
    st.sampled_from(TOML_VALUES),
)
def test_a_value_of_any_type_is_read_or_refused_with_its_line(table, key, value):
    text = f"{table}\n{key} = {value}"
    try:
        parse_config(text, Path("/config.toml"))
    except UsageError as error:
        refusal = str(error)
    else:
        return
    assert refusal.startswith(f"/config.toml, line {len(text.split(chr(10)))}")


@pytest.mark.parametrize(
    "before",
    [
        "",
        "# mine\nslots = 3 # few\n[profiles.a]\ncpus = 2",
        "# mine\n" + HEAD + "[[profiles.a.rules]] # last\nname = 'b'\naction = 'ask'\n",
        "rules = [ # mine\n  {name = 'a', action = 'ask'}, # first\n]\n[keys]\n",
        "[defaults] # mine\n" + HEAD.replace("rules", "defaults.rules"),
        "theme = 'old' # mine\n",
    ],
)
def test_edits_keep_the_users_own_lines(desk, before):
    desk.configure(before)
    old = load_config(desk.home)
    append_rule(desk.home, RULE)
    append_rule(desk.home, RULE)
    save_theme(desk.home, "nord")
    new = load_config(desk.home)
    assert (new.rules, new.theme, new.slots) == ((*old.rules, RULE), "nord", old.slots)
    for line in before.replace("theme = 'old'", "").splitlines():
        assert line in desk.home.config.read_text()


def test_a_refused_edit_changes_nothing(desk):
    desk.configure(HEAD)
    assert "already a rule" in desk.refusal(append_rule, desk.home, Rule(name="a", action="ask"))
    broken = Rule(name="b", action="ask", pattern="(")
    assert "regular expression" in desk.refusal(append_rule, desk.home, broken)
    assert desk.home.config.read_text() == HEAD
    desk.configure("not toml")
    assert "line 1" in desk.refusal(save_theme, desk.home, "nord")
    assert desk.home.config.read_text() == "not toml"


def test_a_failed_write_leaves_the_old_file(desk, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    desk.configure(HEAD)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(SandtowerError, match="No space left"):
        append_rule(desk.home, RULE)
    assert desk.home.config.read_text() == HEAD
    assert not list(desk.home.data.glob(".config-*"))


def test_edits_at_once_all_land_and_a_link_stays_a_link(desk):
    real = desk.write("dotfiles.toml")
    real.chmod(0o640)
    desk.home.config.symlink_to(real)
    rules = [Rule(name=str(number), action="ask") for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rule: append_rule(desk.home, rule), rules))
    assert set(load_config(desk.home).rules) == set(rules)
    assert desk.home.config.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640


@given(st.lists(st.sampled_from(["a", "'", '"', "\\\\", "\n", "\x1b", "é", "\\\\U0000000A"])))
def test_a_formatted_rule_reads_back(pieces):
    rule = Rule(name='say "é"', action="allow", hints=(), pattern="x" + "".join(pieces))
    assert parse_rule(format_rule(rule)) == rule
    assert parse_rule(format_rule(rule).removeprefix("[[rules]]")) == rule


def test_loading_imports_nothing_heavy(desk):
    desk.configure('theme = "nord"\n' + HEAD)
    program = (
        "import sys; from sandtower.settings import config, home;"
        "config.load_config(home.Home.find({'SANDTOWER_HOME': sys.argv[1]})); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program, desk.home.data], text=True)
    assert not {"yaml", "tomlkit", "filelock", "regex", "docker"} & set(loaded.split())


@pytest.mark.parametrize(
    ("text", "cause"),
    [("```toml\nslots = 8\n```\n", "backticks"), ("slots =\u00a08\n", "no-break space")],
)
def test_what_pasting_leaves_in_the_file_is_named(desk, text, cause):
    desk.configure(text)
    refusal = desk.refusal(desk.plan)
    assert "line 1: this is not TOML" in refusal
    assert cause in refusal
