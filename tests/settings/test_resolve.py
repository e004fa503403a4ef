import pytest

from sandtower.core.spec import Adjustment, HostCode, ModelSpec, NetworkSpec, TaskSpec
from sandtower.core.units import GIB, MIB
from sandtower.settings.resolve import explain, parse_adjustment


def test_with_nothing_set_a_task_has_the_defaults_and_no_stray_file_is_read(desk):
    for name in ("config.toml", "sandtower.toml", ".env"):
        desk.write(name, 'approve = "auto"')
    plan = desk.plan("a", "b")
    assert plan.specs == [TaskSpec(prompt="a"), TaskSpec(prompt="b")]
    assert (plan.parallel, plan.loosened, plan.warnings) == (None, [], [])


@pytest.mark.parametrize("strongest", range(1, 7))
def test_precedence(desk, strongest):
    def at(level, text):
        return text if level <= strongest else ""

    desk.configure(at(1, "max_turns = 1\n") + "[profiles.p]\n" + at(3, "max_turns = 3"))
    desk.environ["SANDTOWER_MAX_TURNS"] = at(2, "2")
    text = f"defaults: {{profile: p, {at(4, 'max_turns: 4')}}}\n"
    text += f"tasks: [{{prompt: a, {at(5, 'max_turns: 5')}}}]"
    plan = desk.read("t.yaml", text, max_turns=at(6, "6") or None)
    assert plan.specs[0].budget.max_turns == strongest


def test_rules_add_up_across_layers(desk):
    rule = '[[{}rules]]\nname = "{}"\naction = "deny"\n'
    desk.configure(rule.format("", "own") + rule.format("profiles.p.", "profile"))
    plan = desk.read("t.yaml", "prompt: a\nrules: [{name: own, action: ask}]", profile="p")
    rules = [(rule.name, rule.action) for rule in plan.specs[0].approval.rules]
    assert rules == [("own", "deny"), ("profile", "deny"), ("own", "ask")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"memory": "lots"}, "--memory: 'lots' is not a size. Write it like 512m"),
        ({"memory": "512"}, "too small. Give at least 32m. A bare number is bytes."),
        ({"memory": "99999999t"}, "too large"),
        *(
            ({key: value}, "--" + key.replace("_", "-"))
            for key in (
                "memory",
                "cpus",
                "pids",
                "max_turns",
                "cost_budget",
                "time_limit",
                "parallel",
            )
            for value in ("0", "-1", "nan", "inf", "")
        ),
        ({"pids": "2"}, "from 8 to"),
        ({"max_turns": "1.5"}, "not a whole number"),
        ({"token_budget": "1.000"}, "can be read in two ways"),
        ({"cost_budget": "1,500"}, "can be read in two ways"),
        ({"approve": "yes"}, "not one of ask, auto, deny"),
        ({"base_url": "localhost:11434"}, "not an http or https URL"),
        ({"base_url": "http://a.test:port/"}, "not an http or https URL"),
        ({"name": "a\x1b[2J"}, "'a<U+001B>[2J' must be at most 200 characters, all"),
        ({"model": "caf\udce9"}, "--model: this is not valid text"),
        ({"gpus": "lots"}, "names no GPUs"),
        ({"profile": "fast"}, "Add [profiles.fast]"),
        ({"inputs": ["gone.csv"]}, "gone.csv does not exist"),
        ({"inputs": ["x" * 5000]}, "does not exist"),
        ({"team": "team"}, "names no function"),
        ({"tools": ["gone.py:f"]}, "gone.py does not exist"),
        ({"allow_host": ["a b*"]}, "--allow-host: "),
        ({"network": "none", "allow_host": ["a.test"]}, "no host can be allowed"),
    ],
    ids=lambda value: str(value)[:30].encode(errors="replace").decode(),
)
def test_bad_flags(desk, flags, message):
    assert message in desk.refusal(desk.plan, **flags)


def test_bad_prompts(desk):
    assert desk.refusal(desk.plan, "a", " \n").startswith("Prompt 2: this is empty")
    assert "not UTF-8" in desk.refusal(desk.plan, "caf\udce9")
    assert "Leave out -f" in desk.refusal(desk.plan, "a", file="t.yaml")
    long = "é" * (MIB // 2) + "!"
    assert "limit of 1M" in desk.refusal(desk.plan, long)
    desk.configure('[limits]\nprompt = "2m"\ntasks = 1')
    assert desk.plan(long).specs[0].limits.prompt == 2 * MIB
    assert "limits.tasks" in desk.refusal(desk.plan, "a", "b")


def test_numbers_as_people_write_them(desk):
    flags = {"cpus": "0,5", "token_budget": "120,000", "cost_budget": "$0.25", "max_turns": "5.0"}
    spec = desk.spec(**flags, time_limit="0:05:00", block_timeout="90", memory="1,5 GB")
    assert (spec.sandbox.cpus, spec.sandbox.memory) == (0.5, 1.5 * GIB)
    assert tuple(spec.budget.model_dump().values()) == (5, 120_000, 0.25, 300, 90)
    for written in ("1,200.50", "1\u202f200,50", "\uff11200.5"):
        assert desk.spec(cost_budget=written).budget.cost_budget == 1200.5
    assert desk.spec(token_budget="200k").budget.token_budget == 200_000


@pytest.mark.parametrize(
    ("flags", "memory", "workspace", "warned"),
    [
        ({"memory": "4g"}, 4, 2, False),
        ({"workspace": "2g"}, 4, 2, False),
        ({"memory": "4g", "workspace": "1g"}, 4, 1, False),
        ({"memory": "1g", "workspace": "1g"}, 2, 1, True),
    ],
)
def test_the_workspace_takes_at_most_half_of_the_memory(desk, flags, memory, workspace, warned):
    plan = desk.plan(**flags)
    sandbox = plan.specs[0].sandbox
    assert (sandbox.memory, sandbox.workspace) == (memory * GIB, workspace * GIB)
    assert bool(plan.warnings) == warned


def test_an_allowed_host_implies_the_allowlist(desk):
    allowed = NetworkSpec(mode="allowlist", allow=("a.test:8080",))
    desk.configure('network = "none"')
    assert desk.spec(allow_host=["A.test:8080"]).network == allowed
    assert desk.spec(allow_host=["a.test"], network="ask").network.mode == "ask"
    assert "allowlist is empty" in desk.plan(network="allowlist").warnings[0]
    desk.configure('allow_host = ["a.test:8080"]')
    assert desk.spec().network == allowed
    assert desk.spec(network="none").network == NetworkSpec()


def test_paths_are_relative_to_where_they_are_written(desk):
    here, there = desk.write("a, b.csv"), desk.write("sub/a.csv")
    assert desk.spec(inputs=["a, b.csv", "./a, b.csv"]).inputs == (str(here),)
    assert desk.spec(inputs=["s*/*.csv"]).inputs == (str(there),)
    (spec,) = desk.read("sub/t.yaml", "{prompt: a, input: a.csv, team: 'mine.teams:make'}").specs
    assert spec.inputs == (str(there),)
    assert spec.team == HostCode(target="mine.teams:make", folder=str(there.parent))
    desk.write("a.csv")
    assert "two inputs are named a.csv" in desk.refusal(desk.plan, inputs=["a.csv", "sub/a.csv"])


def test_the_notify_command_is_split_once_and_found_beside_its_file(desk):
    for written in ('["./tell", "a b", "$x"]', "\"./tell 'a b' $x\""):
        desk.configure(f"notify = {written}")
        assert desk.spec().approval.notify == (str(desk.home.data / "tell"), "a b", "$x")


def test_one_name_for_several_prompts_is_numbered(desk):
    assert desk.spec(name=" 👩\u200d🔬\xa0job\n").name == "👩\u200d🔬 job"
    assert [spec.name for spec in desk.plan("a", "b", name="job").specs] == ["job-1", "job-2"]


def test_each_makes_a_task_for_each_file(desk):
    files = [desk.write(f"data/{name}") for name in ("a\\1.csv", "b {}.csv")]
    for other in ("data/.hidden.csv", "data/folder.csv/c.txt"):
        desk.write(other)
    shared = desk.write("shared.txt")
    for pattern in ("data/*.csv", "data"):
        specs = desk.plan("Sum {} ({file}) {x}", each=pattern, inputs=["shared.txt"]).specs
        assert [(spec.name, spec.prompt, spec.inputs) for spec in specs] == [
            (file.stem, f"Sum {{}} ({file.name}) {{x}}", (str(file), str(shared))) for file in files
        ]
    assert [s.name for s in desk.plan("a", "b", each="*.txt", name="n").specs] == [
        "n-shared-1",
        "n-shared-2",
    ]
    assert "no file matches *.xls" in desk.refusal(desk.plan, each="*.xls")


def test_a_component_brings_its_model_unless_a_flag_names_another(desk):
    desk.configure('model = "own"\n[profiles.p.component]\nprovider = "a.B"\nconfig.model = "m"')
    assert desk.spec(profile="p").model.name == "m"
    model = desk.spec(profile="p", model="x").model
    assert (model.name, model.component["config"]) == ("x", {"model": "x"})
    local = desk.spec(profile="p", base_url="http://a.test").model
    assert local == ModelSpec(name="own", base_url="http://a.test")


def test_adjustments(desk):
    assert parse_adjustment({}) == Adjustment()
    flags = {"memory": "2g", "time_limit": "2h", "allow_host": "A.test"}
    assert parse_adjustment(flags) == Adjustment(
        memory=2 * GIB, time_limit=7200, allow_host="a.test"
    )
    for bad in ({"memory": "lots"}, {"allow_host": ["a.test", "b.test"]}, {"cost_budget": "none"}):
        assert desk.refusal(parse_adjustment, bad).startswith("--")


def test_explain_names_each_source_and_no_secret(desk):
    desk.configure(
        'slots = 3\ncpus = 2\n[profiles.p]\nworkspace = "2g"\n'
        '[[profiles.p.rules]]\nname = "r"\naction = "ask"\nhints = ["delete"]'
    )
    desk.environ |= {
        "SANDTOWER_MODEL": "m",
        "OPENAI_API_KEY": "hunter2",
        "OPENAI_BASE_URL": "https://me:hunter2@a.test",
    }
    found = {s.key: (s.value, s.source) for s in explain(desk.home, desk.environ, "p")}
    file = desk.home.config
    assert found["slots"] == ("3", f"{file}, line 1")
    assert found["cpus"] == ("2", f"{file}, line 2")
    assert found["workspace"] == ("2g", f"profile p ({file}, line 4)")
    assert found["memory"] == ("4g", "twice the workspace")
    assert found["rules.r"] == ('ask hints=["delete"]', f"profile p ({file}, line 5)")
    assert found["model"] == ("m", "SANDTOWER_MODEL")
    assert found["api_key"] == ("set (hidden)", "OPENAI_API_KEY")
    assert found["time_limit"] == ("1h", "default")
    assert "hunter2" not in str(found)
