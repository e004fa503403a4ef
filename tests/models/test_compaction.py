"""Tasks that outgrow their context window."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.blocks import Block
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Budget, HostCode
from sandtower.models.api import ModelPrompt
from sandtower.models.compaction import AgentContext
from sandtower.models.memory import Compaction
from sandtower.models.messages import Message, ToolCall
from tests.support.endpoint import events, python, status
from tests.support.long_task import TEAM, LongTask
from tests.support.provider import tokens_in

WINDOW = 3000
DENIAL = "The block was denied and did not run. Never touch the ledger."


@pytest.fixture
def work(bench):
    """Runs a `LongTask`, each of whose blocks prints 800 characters."""

    async def decide(code):
        return Block(**code.model_dump(), outcome="ok", exit_code=0, output="x" * 800)

    async def run(model_does, after_turn=None, **options):
        bench.endpoint.script("", *[model_does] * 200)
        options = {"prompt": "Do every step.", "budget": Budget(max_turns=200), **options}
        steps = [model_does] * 200
        if after_turn:
            return await bench.resume(after_turn, *steps, **options)
        return await bench.run(*steps, **options)

    bench.decide = decide
    return run


def steps_run(bench):
    return [int(re.match(r"step = (\d+)", code)[1]) for code in bench.ran]


async def test_old_output_goes_first_and_a_known_window_is_never_overrun(bench, work):
    task = LongTask(20, WINDOW)
    assert await work(task, model={"context_window": WINDOW}) == "All 20 steps are done."
    first = bench.recorded("compaction")[0]
    assert (first.dropped > 0, first.summarised, first.tokens, task.refused) == (True, 0, 0, [])
    assert first.window.used < 0.7 * first.before
    assert steps_run(bench) == list(range(1, 21))
    assert sum(message.text.count("x" * 800) for message in bench.checkpoints[-1]) == 20


async def test_compaction_is_seldom_and_in_between_a_call_only_adds_to_the_last(bench, work):
    task = LongTask(60, WINDOW, prose=40)
    await work(task, model={"context_window": WINDOW})
    pairs = zip(task.taken, task.taken[1:], strict=False)
    spoilt = sum(b["messages"][: len(a["messages"])] != a["messages"] for a, b in pairs)
    assert 4 < spoilt <= 60 // 3
    assert all(reply.window.size == WINDOW for reply in bench.recorded("reply"))


async def test_a_summary_is_billed_and_its_fences_never_run(bench, work):
    task = LongTask(40, WINDOW, prose=60)
    task.summary = f"So far so good.\n{python('from_the_summary()')}"
    await work(task, model={"context_window": WINDOW, "price": (1, 1)})
    summaries = [event for event in bench.recorded("compaction") if event.summarised]
    assert len(summaries) == len(task.summaries) > 1
    assert all(
        event.cost == pytest.approx(event.tokens / 1e6) and event.cost for event in summaries
    )
    assert "from_the_summary()" in json.dumps(task.taken[-1])
    assert steps_run(bench) == list(range(1, 41))
    assert "So far so good" not in str(bench.pieces)


async def test_the_prompt_the_operator_and_denials_stay_word_for_word(bench, work):
    usual = bench.decide

    async def decide(code):
        if "step = 2\n" not in code.code:
            return await usual(code)
        bench.say("Use  metric units;\nalways.")
        bench.memory = bench.memory.model_copy(update={"denials": (DENIAL,)})
        return Block(**code.model_dump(), outcome="denied", exit_code=None, output=DENIAL)

    bench.decide, task = decide, LongTask(40, WINDOW, prose=60)
    await work(task, model={"context_window": WINDOW})
    assert len(task.summaries) > 1
    for call in task.taken[2:]:
        sent = "\n".join(message["content"] for message in call["messages"])
        kept = ("Do every step.", "Use  metric units;\nalways.", DENIAL)
        assert [sent.count(text) for text in kept] == [1, 1, 1]


@pytest.mark.parametrize(
    "refusal",
    [
        "This model's maximum context length is {window} tokens. You sent {tokens}.",
        "prompt is too long: {tokens} tokens > {window} maximum",
        "Your input exceeds the context window of this model.",
    ],
)
async def test_the_window_is_learnt_from_a_refusal(bench, work, refusal):
    task = LongTask(40, WINDOW, refusal=refusal)
    assert await work(task, model={"name": "mine"}) == "All 40 steps are done."
    assert (len(task.refused), bench.recorded("retry")) == (1, [])
    assert 0.8 * WINDOW < bench.recorded("reply")[-1].window.size <= WINDOW


async def test_a_full_window_may_come_as_an_event_in_a_stream(bench, work):
    task = LongTask(20, WINDOW)

    def respond(exchange):
        error = {"message": "Too long.", "code": "context_length_exceeded"}
        fits = tokens_in(exchange.body) <= WINDOW
        (task.answer if fits else events({"error": error}))(exchange)

    assert await work(respond) == "All 20 steps are done."
    assert (bool(bench.recorded("compaction")), bench.recorded("retry")) == (True, [])


async def test_the_price_list_gives_the_window(bench):
    await bench.run("done")
    assert bench.recorded("reply")[0].window.size == 400_000


async def test_a_server_that_drops_old_messages_silently_is_found_out(bench, work):
    task, lossy = LongTask(30, WINDOW, prose=10), []

    def respond(exchange):
        messages = exchange.body["messages"]
        if tokens_in(exchange.body) > WINDOW:
            lossy.append(len(bench.ran))
            while tokens_in(exchange.body) > WINDOW - 300:
                del messages[1:3]
        task.answer(exchange)

    assert await work(respond, model={"name": "mine"}) == "All 30 steps are done."
    assert len(lossy) == 1
    assert steps_run(bench) == list(range(1, 31))
    assert "silently dropped" in bench.recorded("note")[0].text
    assert 0.8 * WINDOW < bench.recorded("reply")[-1].window.size <= WINDOW


@pytest.mark.parametrize("turn", [5, 12, 19, 26])
async def test_a_resumed_task_sends_what_an_uninterrupted_one_would(bench, work, turn):
    whole, resumed = (LongTask(30, WINDOW, prose=60) for _ in range(2))
    await work(whole, model={"name": "mine"})
    await work(resumed, after_turn=turn, model={"name": "mine"})
    assert resumed.taken == whole.taken[turn:]
    assert whole.summaries


async def test_an_own_team_is_compacted_too(bench, work, tmp_path):
    (tmp_path / "team.py").write_text(TEAM)
    task, team = LongTask(30, WINDOW, prose=60), HostCode(target="team:build", folder=str(tmp_path))
    assert await work(task, team=team) == "All 30 steps are done."
    assert (steps_run(bench), bool(task.summaries)) == (list(range(1, 31)), True)
    resumed = LongTask(30, WINDOW, prose=60)
    await work(resumed, after_turn=20, team=team)
    assert resumed.taken == task.taken[20:]


async def test_one_output_that_is_larger_than_the_window_is_shortened(bench, work):
    async def decide(code):
        output = f"first {'x' * 30_000} last"
        return Block(**code.model_dump(), outcome="ok", exit_code=0, output=output)

    bench.decide, task = decide, LongTask(3, WINDOW)
    assert await work(task) == "All 3 steps are done."
    assert re.search("first x.*x last", task.taken[-1]["messages"][-1]["content"], re.DOTALL)


@pytest.mark.parametrize("given_window", [{}, {"context_window": 1000}])
async def test_a_prompt_that_cannot_fit_fails_clearly(bench, given_window):
    refusal = status(400, "This model's maximum context length is 1000 tokens.")
    error = await bench.failure(refusal, prompt="word " * 2000, model=given_window)
    assert (error.code, "compaction cannot make room" in str(error)) == ("model_context", True)
    assert len(bench.endpoint.calls) == (0 if given_window else 1)


@st.composite
def contexts(draw):
    messages = [Message(role="user", source="user", text="<prompt>")]
    for turn in range(draw(st.integers(1, 8))):
        text = "w" * draw(st.integers(0, 900))
        if calls := [f"c{turn}{n}" for n in range(draw(st.integers(0, 2)))]:
            made = tuple(ToolCall(id=call, name="f", arguments="{}") for call in calls)
            messages.append(Message(role="agent", source="a", text="", calls=made))
            messages += [Message(role="tool", source="a", text=text, call_id=c) for c in calls]
        else:
            messages.append(Message(role="agent", source="a", text=text))
            messages.append(Message(role="runner", source="runner", text=f"{text} <no {turn}>"))
        if draw(st.booleans()):
            messages.append(Message(role="user", source="operator", text=f"<said {turn}>"))
    return messages


@given(contexts(), st.data())
def test_every_compaction_leaves_a_conversation_that_strict_servers_take(messages, data):
    denials = [f"<no {turn}>" for turn in range(8)]
    context = AgentContext(ModelPrompt(agent="a", messages=tuple(messages)), denials)
    counts = [data.draw(st.integers(0, len(context.work))) for _ in range(3)]
    summarised = min(counts[0], context.recent(data.draw(st.integers(0, 3000))))
    starts = [n for n, message in enumerate(context.work) if message.role == "agent"]
    summarised = max(start for start in starts if start <= summarised)
    compaction = Compaction(summarised=summarised, dropped=counts[1], clipped=counts[2], clip=160)
    sent = context.under(compaction).messages
    roles = "".join(message.role[0] for message in sent)
    assert re.fullmatch("u(a(u|t+))*", roles)
    assert [c.id for m in sent for c in m.calls] == [m.call_id for m in sent if m.role == "tool"]
    kept = re.findall("<.*?>", " ".join(message.text for message in messages))
    assert re.findall("<.*?>", " ".join(message.text for message in sent)) == kept


async def test_a_refused_summary_does_not_end_the_task(bench, work):
    task = LongTask(30, WINDOW, prose=60)

    def respond(exchange):
        summary = exchange.body["messages"][0]["content"].startswith("You summarise")
        (status(400, "No.") if summary else task)(exchange)

    assert await work(respond) == "All 30 steps are done."
    assert "A summary was refused" in bench.recorded("note")[0].text


async def test_no_call_follows_a_summary_that_spent_the_budget(bench, work):
    await work(LongTask(20, 100_000, prose=200))
    task = LongTask(30, 1500, prose=200)
    budget = Budget(max_turns=50, token_budget=sum(r.tokens for r in bench.recorded("reply")) + 1)
    with pytest.raises(SandtowerError, match="Out of tokens"):
        await work(task, after_turn=20, model={"context_window": 1500}, budget=budget)
    assert (len(task.summaries), task.taken) == (1, [])
