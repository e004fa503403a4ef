import csv
import io
import json
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sandtower.core.errors import UsageError
from sandtower.core.units import GIB, MIB

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
EXPECTED = [("café", 'Say "hi", then\nstop', 512 * MIB), (None, "1.10", GIB)]
FILES = {
    "t.csv": 'name,prompt,memory\ncafé,"Say ""hi"", then\nstop",512m\n,1.10,\n',
    "t.yaml": '- name: café\n  prompt: |-\n    Say "hi", then\n    stop\n  memory: 512m\n- 1.10\n',
    "t.json": '{"tasks": [{"name": "café", "prompt": "Say \\"hi\\", then\\nstop",\n'
    '\t"memory": 536870912}, {"prompt": 1.10, "name": null}]}',
    "t.jsonl": '{"name": "café", "prompt": "Say \\"hi\\", then\\nstop", "memory": "512MB"}\n\n'
    '{"prompt": 1.10}\n',
}
# Each example writes its file afresh, so one folder serves them all.
shared_desk = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)


def summary(plan):
    return [(spec.name, spec.prompt, spec.sandbox.memory) for spec in plan.specs]


@pytest.mark.parametrize("name", FILES)
def test_every_way_of_saving_gives_the_same_tasks(desk, name):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"):
        for newline in ("\n", "\r\n", "\r"):
            data = FILES[name].replace("\n", newline).encode(encoding)
            assert summary(desk.read(name, data)) == EXPECTED, (encoding, newline)


@pytest.mark.parametrize("name", FILES)
def test_stdin_and_other_names_are_told_by_their_content(desk, name, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FILES[name].encode("utf-16"))))
    assert summary(desk.plan(file="-")) == EXPECTED
    assert summary(desk.read("t.txt", FILES[name])) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        'name;prompt;memory\ncafé;"Say ""hi"", then\nstop";0,5g\n;1.10;',
        'sep=\t\nname\tprompt\tmemory\ncafé\t"Say ""hi"", then\nstop"\t512m\n\t1.10',
        ' Name , PROMPT ,Memory,,\n\n café , "Say ""hi"", then\nstop" , 512m,,\n,,,,\n,1.10\n \n',
        "Prompt\n" + FILES["t.csv"],
        f"```csv\n{FILES['t.csv']}```\n",
        FILES["t.csv"].replace("memory", "memory,Notes,x-owner").replace("512m", "512m,a,b"),
        'Tasks; "July,,\n\n' + FILES["t.csv"],
        ',name,prompt,memory\n0,café,"Say ""hi"", then\nstop",512m\n1,,1.10,\n',
        FILES["t.csv"].replace("\n,1.10", "\nname,prompt,memory\n,1.10"),
    ],
)
def test_untidy_sheets(desk, text):
    assert summary(desk.read("t.csv", text)) == EXPECTED


def test_a_lone_prompt_column_keeps_its_commas(desk):
    specs = desk.read("t.csv", 'Prompt\nSum a, b; c\n"Say ""no"""\n').specs
    assert [spec.prompt for spec in specs] == ["Sum a, b; c", 'Say "no"']


def test_cells_hold_lists_and_batch_settings(desk):
    files = tuple(str(desk.write(name)) for name in ("a b.csv", "sub/c.csv"))
    text = "prompt,Inputs,Max Turns,parallel\nx,a b.csv; sub\\c.csv,3,2\n"
    plan = desk.read("t.csv", text + 'y,"[""a b.csv"", ""sub/c.csv""]",,\n')
    assert [spec.inputs for spec in plan.specs] == [files, files]
    assert (plan.specs[0].budget.max_turns, plan.parallel) == (3, 2)


@pytest.mark.parametrize(
    "prompt", ["no", "1.10", "null", "~", "0x10", "12:30", "2024-01-01", "010"]
)
def test_yaml_scalars_stay_text(desk, prompt):
    plan = desk.read("t.yaml", f"- prompt: {prompt}\n  name: 007\n  cpus: null\n  image:")
    assert summary(plan) == [("007", prompt, GIB)]


def test_yaml_anchors_documents_and_comments(desk):
    text = "x-big: &big {memory: 2g, name: x}\ntasks:\n- {name: a, <<: *big, prompt: b}"
    assert summary(desk.read("t.yaml", text)) == [("a", "b", 2 * GIB)]
    plan = desk.read("t.yaml", "prompt: a # note\n---\nprompt: fix issue #12\n---\n")
    assert [spec.prompt for spec in plan.specs] == ["a", "fix issue"]
    (warning,) = plan.warnings
    assert warning.startswith("t.yaml, line 3: YAML takes '#12' for a comment")


def test_a_components_numbers_stay_numbers(desk):
    config = "{model: 1.10, temperature: 0.5, stream: true, stop: ['1']}"
    (spec,) = desk.read(
        "t.yaml", f"prompt: a\ncomponent: {{provider: a.B, config: {config}}}"
    ).specs
    expected = {"model": "1.10", "temperature": 0.5, "stream": True, "stop": ["1"]}
    assert spec.model.component["config"] == expected


BOMB = "x-0: &a0 [lol]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.yaml", "tasks:\n- prompt: a\n- promt: b", "line 3, promt: unknown key. Did you mean p"),
        ("t.yaml", "task:\n- a", "line 1, task: unknown key. Did you mean tasks?"),
        ("t.yaml", "tasks:\n- prompt: a\n  memory: lots", "line 3, memory: 'lots' is not a size"),
        ("t.yaml", "- prompt: a\n- name: b", "line 2, prompt: this task has no prompt"),
        ("t.yaml", "- prompt: a\n  prompt: b", "line 2: the key prompt is given twice"),
        ("t.yaml", "- prompt: a\n  Prompt: b", "line 2, Prompt: prompt is given twice"),
        ("t.yaml", "- a\n- prompt: Note: b", "line 2: this is not YAML"),
        ("t.yaml", "- a\n- 'b\n\n- c", "line 2: this is not YAML"),
        ("t.yaml", "- prompt: [a]", "line 1, prompt: expected text, not a list"),
        ("t.yaml", "- prompt: !important do it", "for a tag"),
        ("t.yaml", "- a\n- b\x07", "line 2: YAML does not allow a control character"),
        ("t.csv", "prompt\né\n".encode() + b"\xe9", "line 3: this is not UTF-8"),
        ("t.yaml", "- &a [*a]", "names no earlier anchor"),
        ("t.yaml", "tasks:\n  a: b", "line 1, tasks: expected a list"),
        ("t.yaml", "- {prompt: a, input: gone.csv}", "line 1, input: "),
        ("t.yaml", BOMB, "limits.task_file"),
        ("t.yaml", f"prompt: {'a' * 500_000}\ntasks: [{'{},' * 40}]", "limits.task_file"),
        ("t.yaml", "[" * 100 + "]" * 100, "nested too deeply"),
        ("t.yaml", "[" * 100_000, "nest"),
        ("t.yaml", "- a\n- prompt:\xa0b", "line 2: put a plain colon and a plain space"),
        ("t.yaml", "name: a", "line 1, prompt: this task has no prompt"),
        ("t.yaml", "- a\n" * 60_000, "line 50001: there are over 50,000 entries"),
        ("t.yaml", "# nothing\n", "holds no tasks"),
        ("t.yaml", "just words", "expected a list of tasks"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.json", '[\n{"prompt": "a"},]', "line 2: this is not JSON"),
        ("t.json", '[{"prompt": "a"}\n{}]', "line 2: this is not JSON"),
        ("t.json", '{"prompt": "a",\n"prompt": "b"}', "line 2: the key prompt is given twice"),
        ("t.json", '["\\ud800"]', "not valid text"),
        ("t.jsonl", '{"prompt": "a"}\n\n{"prompt": "b", "cpus": NaN}', "line 3, cpus"),
        ("t.csv", "question\na", "no column is named prompt"),
        ("t.csv", "prompt,memroy\na,", "row 1, memroy: unknown key. Did you mean memory?"),
        ("t.csv", "prompt,name,name\na", "row 1: two columns are named name"),
        ("t.csv", 'Title\nprompt,cpus\n"a\nb",1\n\nc,x', "row 5, cpus: 'x'"),
        ("t.csv", "name,prompt\na,Sum b, c", "row 2: the cell 'c' is under no header"),
        ("t.csv", 'prompt\na\n"b\nc', "row 3: a quote is not closed"),
        ("t.csv", "name,prompt\na,", "row 2, prompt: this task has no prompt"),
        ("t.csv", "prompt,parallel\na,1\nb,2", "row 3, parallel: this holds for the whole batch"),
        ("t.csv", "prompt\n", "holds no tasks"),
        ("t.csv", "", "holds no tasks"),
        ("t.toml", "# tasks\n[[tasks]]\nprompt = 'a'", "is TOML. Write a task file as YAML"),
        ("t.csv", b"PK\x03\x04", "Save it as CSV"),
        ("t.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "Save it as UTF-8"),
        ("t.csv", "prompt\n" + "a" * (MIB + 1), "limits.prompt"),
        ("t.csv", "prompt\n" + "a\n" * 10_001, "10,001 tasks, over the limit of 10,000"),
        ("t.csv", b"a" * (16 * MIB + 1), "limit of 16M"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_mistakes_are_refused_with_their_place(desk, name, content, message):
    refusal = desk.refusal(desk.read, name, content)
    assert refusal.startswith(name)
    assert message in refusal


def test_a_file_that_cannot_be_read(desk):
    assert "No such file" in desk.refusal(desk.plan, file="gone.yaml")
    assert "Is a directory" in desk.refusal(desk.plan, file=".")


def test_ten_thousand_rows(desk):
    desk.write("a.csv")
    rows = "".join(f"task {n},a.csv,512m\n" for n in range(10_000))
    specs = desk.read("t.csv", "prompt,inputs,memory\n" + rows).specs
    assert [spec.prompt for spec in specs] == [f"task {n}" for n in range(10_000)]


def as_sheet(rows, delimiter):
    writer = csv.DictWriter(text := io.StringIO(), ["prompt", "cpus"], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@shared_desk
@given(
    st.lists(st.text("a1é,;\t\"'\n #:|\\{-").map(str.strip).filter(bool), min_size=1, max_size=4)
)
def test_what_libraries_write_is_read_back(desk, prompts):
    rows = [{"prompt": prompt, "cpus": 2} for prompt in prompts]
    written = [
        ("t.yaml", yaml.safe_dump({"tasks": rows}, allow_unicode=True)),
        ("t.json", json.dumps(rows, indent=1)),
        ("t.jsonl", "\n".join(map(json.dumps, rows))),
        *(("t.csv", as_sheet(rows, delimiter)) for delimiter in ",;\t"),
    ]
    for name, text in written:
        specs = desk.read(name, text).specs
        assert [{"prompt": s.prompt, "cpus": s.sandbox.cpus} for s in specs] == rows, text


PIECES = [*"[]{},:\"'\n-?&*!|\\ \ta1", ": ", "prompt", '"prompt"', "tasks", "<<", "rules", "mount"]


@shared_desk
@given(st.binary() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_anything_is_read_or_refused_by_name(desk, content):
    for name in ("t.yaml", "t.json", "t.csv", "t.txt"):
        try:
            outcome = desk.read(name, content).specs and name
        except UsageError as error:
            outcome = str(error)
        assert outcome.startswith(name)


@pytest.mark.parametrize("name", ["tasks.yaml", "tasks.csv"])
def test_the_examples_load_with_every_example_profile(desk, name):
    shutil.copy(EXAMPLES / "config.toml", desk.home.config)
    desk.environ["AZURE_OPENAI_API_KEY"] = "key"
    models = {
        None: "gpt-5.4-mini",
        "local": "llama3.2",
        "research": "gpt-5.4-mini",
        "azure": "gpt-5.4",
    }
    for profile, model in models.items():
        plan = desk.plan(file=str(EXAMPLES / name), profile=profile)
        assert (len(plan.specs), plan.loosened, plan.warnings) == (3, [], [])
        assert {spec.inputs for spec in plan.specs} == {(str(EXAMPLES / "sales.csv"),)}
        assert (plan.specs[0].name, plan.specs[0].model.name) == ("top-region", model)
