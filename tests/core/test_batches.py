import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core import events as ev
from sandtower.core.batches import latest_results, seconds_left, summarise_batch
from sandtower.core.causes.lasting import of_answer
from sandtower.core.grades import gist
from sandtower.core.groups import group_tasks
from sandtower.core.names import name_tasks
from sandtower.core.requests import Request
from sandtower.core.scores import score_cells, score_models
from sandtower.core.setbacks import Setback
from sandtower.core.spec import Adjustment, GradingSpec, ModelSpec, TaskSpec, Trial
from sandtower.core.state import Task, fold
from sandtower.core.units import GIB
from sandtower.settings.adjust import adjusted
from tests.support.events import ended, journalled

NUMBERS = itertools.count(1)
MEMORY = Setback(cause="memory", evidence="It ran out.", limit=GIB)
LOOP = Setback(cause="loop", evidence="It repeats.")


def refused(host):
    return Setback(cause="network", evidence="It was blocked.", host=host)


def spec(prompt="p", model="m", trial=None, **fields):
    trial = trial and Trial(question=trial[0], attempt=trial[1])
    grading = GradingSpec(expected="4")
    return TaskSpec(
        prompt=prompt, model=ModelSpec(name=model), trial=trial, grading=grading, **fields
    )


def task(grade=None, model="m", trial=None, **fields):
    usual = {"state": "done", "since": 0, "created": 0, "seq": 0, "inputs": "", "snapshot": ""}
    number, graded = next(NUMBERS), grade and ev.Graded(grade=grade)
    named = {"id": f"t{number}", "number": number, "batch": "b", "name": "n"}
    return Task(**named, spec=spec("p", model, trial), graded=graded, **usual | fields)


def after(task, *events):
    for event in journalled(events):
        task = fold(task, event)
    return task


def attempts(question, results, **fields):
    grades = {"+": "passed", "-": "failed", "?": "error"}
    return [task(grades[sign], trial=(question, n), **fields) for n, sign in enumerate(results, 1)]


def test_a_question_counts_once_however_many_attempts_it_has():
    tasks = [*attempts(1, "+++", cost_counted=1), *attempts(2, "+--", cost_counted=1)]
    tasks += [*attempts(3, "---", cost_counted=1), *attempts(4, "+??", cost_counted=1)]
    (score,) = score_models(tasks)
    assert (score.passed, score.failed, score.unjudged, score.questions) == (5, 5, 2, 4)
    assert score.pass_rate == pytest.approx((1 + 1 / 3 + 0 + 1) / 4)
    assert (score.k, score.solved_at_k, score.questions_at_k) == (3, 2, 3)
    assert (score.cost, score.cost_per_pass) == (12, 2)
    assert score_cells(score)["pass@k"] == "67% (2/3, k=3)"


def test_more_attempts_do_not_narrow_the_interval_and_more_questions_do():
    def interval(questions, each):
        tasks = [t for q in range(questions) for t in attempts(q, "+-"[q % 2] * each)]
        return score_models(tasks)[0].interval

    assert interval(10, 1) == interval(10, 20) == pytest.approx((0.2366, 0.7634), abs=1e-4)
    assert interval(100, 1) == pytest.approx((0.4038, 0.5962), abs=1e-4)


def test_a_task_that_never_answered_is_a_miss_unless_it_was_stopped_from_outside():
    failures = [task(state="failed", error_code=code) for code in ("max_turns", "model_unknown")]
    (score,) = score_models([task("passed"), *failures, task(state="killed")])
    assert (score.passed, score.unanswered, score.unjudged, score.pass_rate) == (1, 1, 2, 0.5)


def test_retries_correct_the_results_and_do_not_flatter_their_model():
    right, wrong, worse = task("passed"), task("failed"), task("failed")
    again, other = task("passed", original=wrong.id), task("passed", "big", original=worse.id)
    killed = task(state="killed", model="big", original=worse.id)
    tasks = [right, wrong, worse, again, other, killed]
    assert latest_results(tasks) == [right, again, other]
    summary = summarise_batch(tasks, 0)
    assert (summary.grades, summary.retries, summary.groups) == ({"passed": 3}, 3, [])
    assert [(m.model, m.passed, m.judged) for m in summary.models] == [("m", 1, 3), ("big", 1, 1)]


def test_a_retry_changes_no_figure_of_a_model_that_has_a_verdict_already():
    first = [task("failed", "a", (1, 1)), task("failed", "b", (1, 1))]
    first += [
        task(None, "a", (2, 1), state="failed", error_code="max_turns"),
        task("passed", "b", (2, 1)),
    ]
    retries = [task("passed", "b", (1, 1), original=first[0].id)]
    retries += [task("passed", "a", (2, 1), original=first[2].id)]
    for tasks in (first, first + retries):
        assert [(m.pass_rate, m.k, m.judged) for m in score_models(tasks)] == [
            (0, 1, 2),
            (0.5, 1, 2),
        ]


def test_advice_names_the_budget_that_is_in_the_way():
    asked = task(turns=20, setbacks=(Setback(cause="question", evidence=""),))
    assert f"`sandtower set {asked.id} --max-turns 40`" in group_tasks([asked])[0].advice


def test_a_pass_that_lies_in_a_question_still_needs_an_answer():
    assert of_answer(task(), "It is 4. Which year do you want next?", "passed") is None
    setback = of_answer(task(), "Do you mean table 3 or 4?", "passed")
    (group,) = group_tasks([task("passed", setbacks=(setback,))])
    assert group.headline == "1 asked you a question"


def test_a_chatty_answer_is_shown_from_its_figure():
    chatty = "Certainly! Let me walk you through the 2 steps. The total is **$980,000** in all."
    assert gist(task(answer=chatty)) == "…**$980,000** in all."
    assert gist(task(answer="It is 5.")) == "It is 5."


def test_an_unknown_price_gives_no_cost_for_a_pass():
    (score,) = score_models([task("passed", cost_known=False)])
    assert (score.cost_per_pass, score_cells(score)["per pass"]) == (None, "unknown")


def test_tasks_are_grouped_by_their_first_cause():
    tasks = [
        *(task(setbacks=(LOOP, MEMORY)) for _ in range(3)),
        *(task(setbacks=(refused("files.example.com:443"),)) for _ in range(2)),
        task(setbacks=(refused("api.example.com:8443"),)),
        task(state="failed", error_code="max_turns", turns=20, setbacks=(LOOP,)),
        task(state="failed", error_code="model_rate_limit"),
        task("failed"),
        task("passed", setbacks=(MEMORY,)),
        task(setbacks=(MEMORY,), dismissed=True),
        task(setbacks=(MEMORY,), state="killed"),
    ]
    assert [(g.headline, g.remedy, g.loosens) for g in group_tasks(tasks)] == [
        ("3 ran out of memory", "raise memory to 2G", True),
        ("2 were refused files.example.com", "allow files.example.com:443", True),
        ("1 was refused api.example.com:8443", "allow api.example.com:8443", True),
        ("1 went round in a loop", "tell the team to change course, and double max_turns", True),
        ("1 failed at the model (rate limit)", "resume", False),
        ("1 got it wrong", None, False),
    ]


def test_a_cause_stays_until_it_is_remedied():
    troubled = task(state="running", setbacks=(MEMORY, LOOP, refused("a.example.com:443")))
    queued, said = ev.StateChanged(state="queued"), ev.Intervened(action="say", by="me")

    def changed(**fields):
        return ev.SpecChanged(spec=adjusted(troubled.spec, Adjustment(**fields)))

    everything = ["memory", "network", "loop"]
    assert after(troubled, ended("interrupted"), queued, ended()).causes == everything
    assert after(troubled, ended(), changed(memory=2 * GIB)).causes == everything
    assert after(troubled, changed(allow_host="b.example.com")).causes == everything
    assert after(troubled, changed(allow_host="a.example.com")).causes == ["memory", "loop"]
    host = {"kind": "network", "content": "a.example.com:443", "sha256": "", "at": 0}
    again = ev.Requested(request=Request(id="1", task="t", task_name="", **host), asked=True)
    assert after(troubled, again).causes == ["memory", "loop"]
    assert after(troubled, said).causes == ["memory", "network"]
    failed = ended("failed", error_code="model_server")
    assert after(troubled, failed).causes == [*everything, "model"]
    assert after(troubled, failed, changed(memory=2 * GIB), queued).causes == ["network", "loop"]
    revived = after(troubled, ev.Graded(grade="failed"), ended(), queued)
    assert (revived.causes, revived.grade) == ([], None)


def test_the_time_left():
    finished = [task(since=at, worked=8) for at in (10, 20, 30, 40)]
    queued = [task(state="queued") for _ in range(5)]
    running = [task(state="running", since=38, worked=1)]
    assert seconds_left(finished + running + queued, 40) == 60
    assert seconds_left(finished + running, 40) == 5
    assert seconds_left(running + queued, 40) is None
    assert seconds_left([*finished, task(state="waiting")], 40) is None


def test_prompts_that_start_alike_are_named_by_what_differs():
    regions = ["north", "south", "east", "west", "centre", "coast", "hills", "isles", "plains"]
    prompts = [f"Compute the total revenue in sales.csv for the {r} region" for r in regions]
    assert name_tasks([spec(p) for p in prompts]) == [f"compute-{r}" for r in regions]
    assert name_tasks([spec("Add it up")] * 2 + [spec("Sort it")]) == [
        "add-up-1",
        "add-up-2",
        "sort",
    ]


def test_attempts_are_named_by_their_model_and_their_number():
    specs = [spec("Fix the bug", model, (1, n)) for n in (1, 2) for model in "ab"]
    assert name_tasks(specs) == ["fix-bug-a-1", "fix-bug-b-1", "fix-bug-a-2", "fix-bug-b-2"]
    assert name_tasks([spec(trial=(1, n), name="mine") for n in (1, 2)]) == ["mine-1", "mine-2"]


@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(["sum", "1", "2", "x" * 30]), max_size=5), st.booleans()
        ),
        max_size=12,
    )
)
def test_no_two_names_that_are_made_up_are_the_same(questions):
    specs = [spec(name="sum-1")]
    for number, (words, fanned) in enumerate(questions, 1):
        trials = [(number, 1), (number, 2)] if fanned else [None]
        specs += [spec(" ".join(words), trial=trial) for trial in trials]
    names = name_tasks(specs)
    assert len(set(names)) == len(specs)
    assert names[0] == "sum-1"
