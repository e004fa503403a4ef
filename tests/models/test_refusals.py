"""What providers say when they refuse a call, in their own shapes and words."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.spec import Credentials, ModelSpec
from sandtower.demo.endpoint import Exchange
from sandtower.models.address import address_of
from sandtower.models.classify import classify
from sandtower.models.headers import StatedLimit, read_limits, read_retry_after
from sandtower.models.secrets import Secrets
from tests.support.endpoint import body, python, status

GEMINI_LIMIT = [
    {
        "error": {
            "code": 429,
            "message": "You exceeded your current quota, please check your plan and billing.",
            "status": "RESOURCE_EXHAUSTED",
            "details": [{"@type": "type.example.com/google.rpc.RetryInfo", "retryDelay": "0.2s"}],
        }
    }
]
GROQ_TOKENS = (
    "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000, "
    "please reduce your message size and try again."
)
JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["error", "message", "metadata"]), inner)
    ),
)


def fault(code, said, **headers):
    error = Exception()
    error.status_code, error.body, error.response = code, said, SimpleNamespace(headers=headers)
    model = ModelSpec(base_url="http://model.example.com/v1")
    return classify(error, address_of(model, Credentials()), Secrets(model, Credentials()))


@pytest.mark.parametrize(
    ("code", "said", "window"),
    [
        (400, "This model's maximum context length is 8,192 tokens. You sent 9000.", 8192),
        (400, "Input tokens exceed the configured limit of 272000 tokens.", 272_000),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        (400, "input length and `max_tokens` exceed context limit: 9 + 9 > 200000", 200_000),
        (400, "input token count (9) exceeds the maximum number of tokens allowed (32768)", 32768),
        (400, "This model's maximum prompt length is 131072 but the request has more", 131_072),
        (
            400,
            "ModelPrompt has 40000 tokens, too large for model with 32768 maximum context",
            32768,
        ),
        (400, {"message": "request exceeds the available context size", "n_ctx": 768}, 768),
        (400, "The model is loaded with context length of only 4096 tokens", 4096),
        (422, "Input validation error: `inputs` must have less than 2048 tokens", 2048),
        (400, "Range of input length should be [1, 30720]", 30720),
        (400, "Please reduce the length of the messages or completion.", None),
        (400, "Input is too long for requested model.", None),
        (500, "the input length exceeds the context length", None),
        (413, "<html>Request Entity Too Large</html>", None),
    ],
)
def test_a_full_window_is_known_in_any_servers_words(code, said, window):
    found = fault(code, said)
    assert (found.kind, found.code, found.window) == ("full", "model_context", window)


@pytest.mark.parametrize(
    ("code", "said", "kind", "error_code"),
    [
        (429, {"message": "Over quota.", "code": "insufficient_quota"}, "barred", "model_quota"),
        (400, "Your credit balance is too low to access the API.", "barred", "model_quota"),
        (402, "Payment required", "barred", "model_quota"),
        (400, [{"error": {"message": "API key not valid."}}], "barred", "model_auth"),
        (413, "Rate limit reached on tokens per minute (TPM).", "limited", "model_rate_limit"),
        (429, "Too many tokens, please wait before trying again.", "limited", "model_rate_limit"),
        (429, "Too many concurrent requests", "crowded", "model_rate_limit"),
        (503, "Loading model", "limited", "model_server"),
        (529, "Overloaded", "down", "model_server"),
    ],
)
def test_refusals_that_look_alike_are_told_apart(code, said, kind, error_code):
    found = fault(code, said)
    assert (found.kind, found.code) == (kind, error_code)


@given(st.integers(200, 599), JSON, st.text())
def test_any_refusal_comes_to_one_line(code, said, retry_after):
    found = fault(code, said, **{"retry-after": retry_after})
    assert "\n" not in str(found.error())
    assert found.retry_after is None or found.retry_after >= 0


def test_limits_are_read_from_headers_in_each_spelling():
    names = ("limit", "remaining", "reset")
    openai = dict(zip((f"x-ratelimit-{n}-tokens" for n in names), ("90", "7", "6m0s"), strict=True))
    assert read_limits(openai) == {"tokens": StatedLimit(90, 7, 360)}
    past = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1700000000000"}
    assert read_limits(past) == {"requests": StatedLimit(None, 0, 0)}
    assert read_limits(dict.fromkeys(openai, "-1")) == {}
    assert read_retry_after({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert read_retry_after({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}) == 0


async def test_a_quota_with_a_delay_is_a_rate_limit_in_the_providers_words(bench):
    assert await bench.run([status(429, GEMINI_LIMIT), "done"]) == "done"
    [retry] = bench.recorded("retry")
    assert (retry.limited, retry.wait) == (True, 0.2)
    assert retry.cause.endswith(f"HTTP 429: {GEMINI_LIMIT[0]['error']['message']}")


async def test_413_for_tokens_a_minute_is_a_rate_limit(bench):
    assert await bench.run([status(413, GROQ_TOKENS), "done"]) == "done"
    error = await bench.failure(status(413, GROQ_TOKENS))
    assert (error.code, "tokens per minute" in str(error)) == ("model_rate_limit", True)
    assert "context window" not in str(error)


async def test_a_refusal_that_depends_on_sampling_is_retried_but_not_for_ever(bench):
    said = {"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}}
    assert await bench.run([status(400, said), "done"]) == "done"
    assert "6 attempts" in str(await bench.failure(status(400, said)))


@pytest.mark.parametrize(
    ("step", "code", "told"),
    [
        (
            status(400, {"error": {"message": "It was filtered.", "code": "content_filter"}}),
            "model_filter",
            "content filter",
        ),
        (
            body(json.dumps({"error": "Unexpected endpoint or method. (POST /chat/completions)"})),
            "model_not_found",
            "usually ends in /v1",
        ),
    ],
)
async def test_what_no_retry_mends_is_named_at_once(bench, step, code, told):
    error = await bench.failure(step)
    assert (error.code, told in str(error), len(bench.endpoint.calls)) == (code, True, 1)


async def test_an_unknown_model_lists_the_nearest(bench, monkeypatch):
    names = [*(f"other-{n}" for n in range(30)), "llama3.2:3b", "llama3.1"]
    listing = body(json.dumps({"data": [{"id": name} for name in names]}))
    monkeypatch.setattr(Exchange, "do_GET", listing, raising=False)
    error = await bench.failure(status(404, "model 'x' not found"), model={"name": "Lama3.2:3b"})
    assert "The nearest that it has: llama3.2:3b, llama3.1, other" in str(error)
    assert str(error).count("other-") == 3


@pytest.mark.parametrize(
    ("code", "said", "kind"),
    [
        (503, "Model replica not found, please retry", "down"),
        (500, "Invalid model output", "down"),
        (400, {"message": "No.", "failed_generation": "print('invalid api key')"}, "fluke"),
        (400, {"message": "No.", "failed_generation": "context_size = 128"}, "fluke"),
        (422, {"detail": [{"msg": "Bad field.", "input": "my context window"}]}, "final"),
    ],
)
def test_a_servers_own_error_and_what_it_quotes_stop_no_queue(code, said, kind):
    assert fault(code, said).kind == kind


async def test_a_404_from_a_url_that_has_worked_is_an_outage(bench):
    gone = [status(404, "No route"), body("<html>Offline</html>", "text/html"), "done"]
    assert await bench.run(python("a"), gone) == "done"


async def test_no_secret_is_in_the_error_for_an_unknown_model(bench, monkeypatch):
    key, name = "sk-test-0123456789abcdef", "a-private-fine-tune"
    listing = body(json.dumps({"data": [{"id": f"for {key}"}]}))
    monkeypatch.setattr(Exchange, "do_GET", listing, raising=False)
    component = {"provider": "OpenAIChatCompletionClient", "config": {"model": "${MODEL}"}}
    error = await bench.failure(
        status(404, "model not found"),
        model={"component": component},
        credentials=Credentials(api_key=key, environ={"MODEL": name}),
    )
    assert "no model [MODEL]. The nearest that it has: for [OPENAI_API_KEY]" in str(error)


def test_another_project_or_authority_has_a_pace_of_its_own():
    def address(**environ):
        return address_of(ModelSpec(), Credentials(api_key="k", environ=environ))

    assert address() == address(HOME="/elsewhere")
    assert len({address(), address(OPENAI_PROJECT_ID="p"), address(SSL_CERT_FILE="ca")}) == 3


def test_a_web_page_is_quoted_without_its_markup():
    page = "<html><head><title>502</title></head><body><h1>Bad Gateway</h1></body></html>"
    assert fault(502, page).cause == "The endpoint answered HTTP 502: Bad Gateway"
