import pytest

TEXTS = ["007", "1.10", "no", "true", "1e3", "2024-03-15", "0x1F", "12:30", "0", "1_000"]


@pytest.mark.parametrize("text", TEXTS)
def test_expected_stays_text(desk, text):
    files = {
        "t.yaml": f"- prompt: p\n  expected: {text}\n",
        "t.csv": f"prompt,Expected\np,{text}\n",
    }
    for name, content in files.items():
        assert desk.read(name, content).specs[0].grading.expected == text


def test_a_number_in_json_keeps_its_decimals(desk):
    (spec,) = desk.read("t.json", '[{"prompt": "p", "expected": 1.10}]').specs
    assert spec.grading.expected == "1.10"


def test_a_number_with_two_readings_gets_a_warning_in_a_sheet_with_semicolons(desk):
    (warning,) = desk.read("t.csv", "prompt;expected\na;1,5\nb;1,125\nc;2.500\n").warnings
    assert "row 3: the expected 1,125 is read as in English, as 1125" in warning
    assert desk.read("t.csv", 'prompt,expected\nb,"1,125"\n').warnings == []


def test_remarks_are_kept_as_notes(desk):
    first, second = desk.read("t.csv", "prompt,Notes,comment,x_id\na,From Q3,hard,7\nb,,,8\n").specs
    assert (first.notes, second.notes) == ("From Q3\nhard", None)
    text = "description: All\ntasks:\n- {prompt: a, notes: [x, y]}\n- b\n"
    assert [spec.notes for spec in desk.read("t.yaml", text).specs] == ['["x", "y"]', None]
    assert desk.read("one.yaml", "prompt: a\nnotes: mine\n").specs[0].notes == "mine"


@pytest.mark.parametrize(
    ("flags", "models"),
    [
        ({"compare": ["a", "b"]}, ["a", "b"]),
        ({"compare": ["a", "b"], "model": "c"}, ["c", "a", "b"]),
        ({"compare": ["a", "b"], "model": "b"}, ["b", "a"]),
        ({"compare": ["a"]}, ["usual", "a"]),
        ({}, ["usual"]),
    ],
)
def test_a_task_for_each_attempt_and_each_model(desk, flags, models):
    desk.configure('model = "usual"\n')
    specs = desk.plan("one", "two", attempts="2", **flags).specs
    assert [(s.prompt, s.trial.question, s.trial.attempt, s.model.name) for s in specs] == [
        (prompt, question, attempt, model)
        for question, prompt in enumerate(["one", "two"], 1)
        for attempt in (1, 2)
        for model in models
    ]


def test_another_model_takes_only_the_settings_that_were_given_for_all(desk):
    desk.configure('model = "usual"\nprice = [1, 2]\napi = "chat"\n')
    models = [spec.model for spec in desk.plan(compare=["other"], reasoning_effort="low").specs]
    assert [(model.price, model.api, model.reasoning_effort) for model in models] == [
        ((1, 2), "chat", "low"),
        (None, None, "low"),
    ]


def test_attempts_times_models_times_tasks_are_bounded_before_any_is_made(desk):
    refusal = desk.refusal(desk.plan, "a", "b", attempts="900000000", compare=["x", "y"])
    assert "3,600,000,000 tasks" in refusal
    assert "limits.tasks" in refusal


def test_a_check_from_a_file_needs_trust(desk):
    (desk.root / "secret.txt").write_text("")
    desk.configure('exclude = ["data"]\ntracked = true\n')
    text = f"prompt: p\ncheck: make\ncheck_input: {desk.root}/secret.txt\nexclude: x\ntracked: no\n"
    loosened = "\n".join(desk.read("t.yaml", text).loosened)
    for words in ("without asking: make", "outside its folder", "you exclude: data", "not track"):
        assert words in loosened


def test_a_sheet_of_answers_that_tasks_could_read_gets_a_warning(desk):
    desk.write("ev/q.csv", "prompt,expected\na,4\n")
    (warning,) = desk.plan(file="ev/q.csv", inputs=["ev"]).warnings
    assert "--exclude q.csv" in warning
    assert desk.plan(file="ev/q.csv", inputs=["ev"], exclude=["q.csv"]).warnings == []


def test_bad_values_are_refused_by_name(desk):
    assert "--expected-regex" in desk.refusal(desk.plan, expected_regex="(")
    assert "does not exist" in desk.refusal(desk.plan, check="true", check_input=["gone.py"])
    assert "--attempts" in desk.refusal(desk.plan, attempts="0")
    assert "neither true nor false" in desk.refusal(desk.plan, tracked="maybe")
    desk.write("t.py")
    assert "no check" in desk.plan(check_input=["t.py"]).warnings[0]
