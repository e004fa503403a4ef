"""What the console shows of the model: its pace, its reasoning and its window."""

import contextlib
import threading

from sandtower.core.spec import Budget, ModelSpec
from tests.support.endpoint import status
from tests.support.long_task import LongTask
from tests.support.operator import console
from tests.support.provider import Provider


async def test_the_header_shows_the_pace_the_queue_and_the_next_try(tower):
    prompt = tower.endpoint.script("limited", status(429, "Slow down", Retry_After=40))
    await tower.submit(*[tower.spec(prompt)] * 12)
    async with console(tower.home) as operator:
        await operator.sees("calls/min", "next try in", "calls waiting", "tasks queued")


async def test_reasoning_is_labelled_while_it_streams_and_folded_afterwards(tower):
    go_on = threading.Event()

    def think(exchange):
        exchange.begin()
        exchange.send_delta({"reasoning": "".join(f"thought {n}\n" for n in range(12))})
        go_on.wait(90)
        exchange.send_delta({"content": "It is 42."}, "stop")

    task = await tower.start(think)
    async with console(tower.home) as operator:
        await operator.sees("reasoning", "thought 11")
        go_on.set()
        await operator.sees("It is 42.", "reasoning", "thought 0", "11 more lines")
        await operator.press("2", "enter")
        await operator.sees("thought 7", "m continues it")
        await operator.press("c")
        await operator.sees("the answer", "all that is loaded")
        assert "the latest output" not in operator.screen
    assert "coder reasoned (--full prints it)" in tower.cli("logs", task).stdout
    assert "thought 7" in tower.cli("logs", task, "--full").stdout


async def test_a_compaction_is_marked_and_the_window_is_shown(tower):
    with contextlib.closing(Provider(LongTask(12, 2000, prose=100))) as provider:
        model = ModelSpec(base_url=provider.url, context_window=2000)
        [task] = await tower.submit(tower.spec("Do it.", model=model, budget=Budget(max_turns=20)))
        await tower.ended(task)
    async with console(tower.home, size=(140, 200)) as operator:
        await operator.sees("≡ Compacted the context of coder", "summary", "went well", "window ")
        await operator.press("[")
        await operator.sees("context window", " of 2k (")


async def test_an_ended_task_goes_on_with_another_model(tower):
    def only_large(exchange):
        known = exchange.body["model"] != "small"
        exchange.reply("Done.") if known else status(404, "model not found")(exchange)

    task = await tower.start(only_large, model=ModelSpec(name="small", base_url=tower.endpoint.url))
    await tower.ended(task)
    async with console(tower.home) as operator:
        await operator.sees("M model")
        await operator.press("M", "enter")
        await operator.sees("Fill in what should change")
        operator.hit(*"large", "enter")
        await operator.sees("Resumed", "✓ done")
        assert (await tower.task(task)).spec.model.name == "large"

        await operator.press("M")
        await operator.sees("retry if left empty")
        operator.hit(*"larger", "enter")
        await operator.sees("Started", "2 ended")
    assert tower.endpoint.calls[-1]["model"] == "larger"
