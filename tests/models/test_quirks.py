"""Endpoints that want their requests another way, and replies that only some providers write."""

import json
import time

import pytest

from sandtower.core.spec import Credentials, HostCode, Limits
from sandtower.models import watch
from tests.support.bench import calls
from tests.support.endpoint import body, delta, events, python, status
from tests.support.responses import ResponsesModel, called, said, thought

SIGNED = {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}
NO_TOOLS = (
    "Function tools with reasoning_effort are not supported for this model in "
    "/v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'."
)


@pytest.fixture
def tools(tmp_path):
    (tmp_path / "tools.py").write_text("def add(a: int, b: int = 1) -> int:\n    return a + b")
    return (HostCode(target="tools:add", folder=str(tmp_path)),)


@pytest.fixture
def responses():
    made = []
    yield lambda *turns, **options: made.append(ResponsesModel(*turns, **options)) or made[-1]
    for model in made:
        model.close()


def call(arguments, name="add", **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


async def test_an_endpoint_that_will_not_stream_is_asked_unstreamed_from_then_on(bench):
    def respond(exchange):
        refusal = {"message": "Your organization must be verified.", "param": "stream"}
        reply = {"choices": [{"message": {"content": "done"}, "finish_reason": "stop"}]}
        streamed = exchange.body["stream"]
        (status(400, {"error": refusal}) if streamed else body(json.dumps(reply)))(exchange)

    assert [await bench.run(respond), await bench.run(respond)] == ["done", "done"]
    assert [sent["stream"] for sent in bench.endpoint.calls] == [True, False, False]
    assert ("stream_options" in bench.endpoint.calls[-1], bench.recorded("retry")) == (False, [])


@pytest.mark.parametrize("options", [{}, {"chat_refusal": NO_TOOLS}])
async def test_the_responses_api_is_used_when_the_endpoint_says_so(
    bench, responses, tools, options
):
    turns = (
        [thought("Add first."), called("c1", "add", a=2), called("c2", "add", a=4)],
        [thought("Now code."), said(python("a"))],
        [said("It is 3.")],
    )
    model = responses(*turns, **options)
    settings = {"model": {"base_url": model.url, "reasoning_effort": "low"}, "tools": tools}
    assert await bench.run(**settings) == "It is 3."
    assert (model.chat_calls, len(bench.tool_calls), bench.ran) == (1, 2, ["a"])
    last = model.calls[-1]
    results = [(i["call_id"], i["output"]) for i in last["input"] if "output" in i]
    assert results == [("c1", "3"), ("c2", "5")]
    assert (last["store"], last["reasoning"]["effort"]) == (False, "low")
    assert [(r.reasoning, r.tokens) for r in bench.recorded("reply")][1] == ("Now code.", 110)

    for turn in (2, 1):
        uninterrupted, before = model.calls[turn:3], len(model.calls)
        assert await bench.resume(turn, **settings) == "It is 3."
        assert model.calls[before:] == uninterrupted


async def test_a_given_api_is_used_from_the_start_and_never_left(bench, responses):
    model = responses([said("done")])
    assert await bench.run(model={"base_url": model.url, "api": "responses"}) == "done"
    assert model.chat_calls == 0
    error = await bench.failure(model={"base_url": model.url, "api": "chat"})
    assert ("v1/responses" in str(error), len(model.calls)) == (True, 1)


async def test_an_incomplete_response_is_a_cut_reply(bench, responses):
    ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    model = responses([said(python("half"))], ending=ending)
    error = await bench.failure(model={"base_url": model.url})
    assert (error.code, bench.ran) == ("turns", [])


async def test_tools_go_without_reasoning_where_there_is_no_other_way(bench, tools):
    def unless_refused(step):
        def respond(exchange):
            fine = exchange.body.get("reasoning_effort") == "none"
            (step if fine else status(400, NO_TOOLS.replace("Use /v1/responses or ", "")))(exchange)

        return respond

    steps = map(unless_refused, (calls(("add", {"a": 1})), lambda e: e.reply("done")))
    assert (await bench.run(*steps, tools=tools), len(bench.endpoint.calls)) == ("done", 3)


async def test_a_providers_own_fields_go_back_also_after_a_resume(bench, tools):
    details = [{"type": "reasoning.encrypted", "data": "abc"}]
    asked = delta("stop", tool_calls=[call('{"a": 1}', id="c1", **SIGNED)])
    steps = events(delta(reasoning_details=details), asked), python("a"), "done"
    assert await bench.run(*steps, tools=tools) == "done"
    reply = bench.endpoint.calls[-1]["messages"][2]
    assert reply["reasoning_details"] == details
    assert reply["tool_calls"] == [call('{"a": 1}', id="c1", type="function", **SIGNED)]
    assert await bench.resume(1, *steps, tools=tools) == "done"
    assert bench.endpoint.calls[3:] == bench.endpoint.calls[1:3]

    await bench.resume(1, *steps, tools=tools, model={"name": "another"})
    assert "c2lnbmVk" not in json.dumps(bench.endpoint.calls[-1])


@pytest.mark.parametrize(
    "parts",
    [
        [call('{"a": 1}', index=0, id="x"), call('{"a": 2}', index=0, id="y")],
        [call('{"a": 1}', index=0, id="x"), call('{"a": 2}', index=0, id="x")],
        [call('{"a": 1}'), call('{"a": 2}')],
        [call({"a": 1}, id=""), call({"a": 2}, id="")],
        [call('{"a"', id="x"), call(": 1}", None, index=1), call('{"a": 2}', index=2, id="y")],
        [
            *(call('{"a"', index=index, id=f"c{index}") for index in (0, 1)),
            *(call(f": {index + 1}}}", None, index=index) for index in (0, 1)),
        ],
    ],
)
async def test_carelessly_numbered_calls_are_each_made(bench, tools, parts):
    step = events(*(delta(tool_calls=[part]) for part in parts), delta("tool_calls"))
    await bench.run(step, "done", tools=tools)
    assert sorted(arguments["a"] for _, arguments in bench.tool_calls) == [1, 2]
    asked, *results = bench.endpoint.calls[-1]["messages"][2:]
    ids = [made["id"] for made in asked["tool_calls"]]
    assert ([result["tool_call_id"] for result in results], len(set(ids))) == (ids, 2)


async def test_no_user_message_follows_a_tools_result(bench, tools):
    def ask(exchange):
        bench.say("hurry")
        calls(("add", {"a": 1}))(exchange)

    await bench.run(ask, "done", tools=tools)
    assert [role for role, _ in bench.sent()][-3:] == ["tool", "assistant", "user"]
    assert bench.sent()[-1][1] == "operator: hurry"


@pytest.mark.parametrize("finish", ["model_length", "MAX_TOKENS", "insufficient_system_resource"])
async def test_an_unknown_finish_reason_is_a_cut_reply(bench, finish):
    assert await bench.run(lambda e: e.reply("The answer is", finish=finish), "42") == "42"


@pytest.mark.parametrize(
    "step",
    [events(delta("stop", refusal="I will not.")), "I'm sorry, but I can't assist with that."],
)
async def test_a_refusal_has_failed(bench, step):
    assert (await bench.failure(step)).code == "model_refusal"


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_is_shown_apart_and_kept(bench, field):
    await bench.run(events(delta(**{field: "Let me think."}), delta("stop", content="done")))
    assert (bench.thoughts, bench.pieces) == ([("coder", "Let me think.")], [("coder", "done")])
    [reply] = bench.recorded("reply")
    assert (reply.reasoning, reply.text) == ("Let me think.", "done")


async def test_keep_alive_comments_are_signs_of_life_up_to_a_cap(bench, monkeypatch):
    def ponder(seconds):
        def step(exchange):
            exchange.begin()
            for _ in range(int(seconds * 50)):
                exchange.wfile.write(b": processing\n\n")
                time.sleep(0.02)
            exchange.send_delta({"content": "done"}, "stop")

        return step

    model = {"idle_timeout": 1, "retries": 0}
    assert await bench.run(ponder(2), model=model) == "done"
    monkeypatch.setattr(watch, "SIGNS_OF_LIFE", 2)
    assert "nothing but signs of life for 2s" in str(await bench.failure(ponder(60), model=model))


async def test_tool_arguments_and_reasoning_count_towards_the_cap_on_a_reply(bench, tools):
    def endless(fields):
        def step(exchange):
            exchange.begin()
            while True:
                exchange.send_delta(fields)

        return step

    steps = endless({"tool_calls": [call("1" * 999, index=0)]}), endless({"reasoning": "a" * 999})
    assert await bench.run(*steps, "done", tools=tools, limits=Limits(code=4096)) == "done"
    assert bench.tool_calls == []
    assert sum("raise `code`" in note.text for note in bench.recorded("note")) == 2


async def test_too_many_blocks_or_calls_are_asked_for_again(bench, tools):
    steps = "\n".join([python("a")] * 2000), calls(*[("add", {"a": 1})] * 101), "done"
    assert (await bench.run(*steps, tools=tools), bench.ran, bench.tool_calls) == ("done", [], [])
    assert sum("`blocks`" in note.text for note in bench.recorded("note")) == 2
    await bench.run("\n".join([python("a")] * 101), "done", limits=Limits(blocks=101))
    assert len(bench.ran) == 101


async def test_a_passing_404_does_not_unteach_the_responses_api(bench, responses):
    model = responses([said(python("a"))], [said("done")])
    model.faults = {1: status(404, "No route")}
    assert (await bench.run(model={"base_url": model.url}), model.chat_calls) == ("done", 1)


async def test_own_fields_go_back_to_a_model_that_a_variable_names(bench):
    component = {"provider": "OpenAIChatCompletionClient", "config": {"model": "${MODEL}"}}
    await bench.run(
        events(delta("stop", content=python("a"), **SIGNED)),
        model={"component": component},
        credentials=Credentials(environ={"MODEL": "a-private-fine-tune"}),
    )
    assert bench.endpoint.calls[1]["messages"][2]["extra_content"] == SIGNED["extra_content"]
    assert "a-private-fine-tune" not in str(bench.checkpoints)
