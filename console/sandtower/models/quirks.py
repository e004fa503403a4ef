"""All that is known of how providers differ. The rest of `models/` names no provider.

Nothing here goes by an endpoint's URL, since gateways hide who is behind it. It goes by what the
endpoint says.
"""

import re
from dataclasses import dataclass

from sandtower.models import faults
from sandtower.models.faults import Fault, Lesson


@dataclass(frozen=True)
class Quirk:
    """What a refusal with these words and one of these statuses means. `who` is a remark."""

    who: str
    means: Lesson | Fault
    words: str = ""  # a pattern, sought in any case in the whole body
    statuses: tuple[int, ...] | range = range(1000)


_BAD = (200, 400, 422)  # 200 stands for an error that came in a stream, with no status of its own
_PASSING = (200, 429, 500, 503)
# Whatever a server's own error says, it may pass. So only these statuses stop a queue.
_OURS = (200, *range(400, 500))

# Every lesson that fits is tried in turn. After those, the first fault that fits holds.
QUIRKS = (
    Quirk("OpenAI", Lesson.USE_RESPONSES, r"v1/responses|responses api", (400, 404, 422)),
    Quirk("Copilot", Lesson.USE_RESPONSES, r"unsupported_api_for_model", _BAD),
    Quirk("Azure", Lesson.USE_RESPONSES, r"chatCompletion operation does not work", _BAD),
    Quirk("OpenAI", Lesson.NO_REASONING_WITH_TOOLS, r"tools.{0,200}reasoning_effort", _BAD),
    Quirk("OpenAI", Lesson.NO_REASONING_WITH_TOOLS, r"reasoning_effort.{0,200}tools", _BAD),
    Quirk("Azure, Mistral", Lesson.NO_USAGE_OPTION, r"stream_options", _BAD),
    Quirk("OpenAI", Lesson.UNSTREAMED, r'"param": "stream"|verified to stream', _BAD),
    Quirk("several", Lesson.UNSTREAMED, r"streaming is (not |un)supported|support streaming", _BAD),
    Quirk("OpenAI", Lesson.NO_SUMMARY, r"reasoning\.summary|reasoning summaries", _BAD),
    Quirk("OpenAI", Lesson.NO_ENCRYPTED_REASONING, r"encrypted content is not supported", _BAD),
    Quirk("OpenAI", Lesson.MAX_COMPLETION_TOKENS, r"use .?max_completion_tokens", _BAD),
    Quirk("DeepSeek", Lesson.RETURN_REASONING, r"reasoning_content.{0,60}passed back", _BAD),
    Quirk("Kimi", Lesson.RETURN_REASONING, r"reasoning_content is missing|missing .?reasoning_c"),
    Quirk("Gemini", Lesson.SIGN_CALLS, r"missing a .?thought_signature", _BAD),
    Quirk("OpenAI", Lesson.NO_OPAQUE, r"invalid_encrypted_content", _BAD),
    Quirk("Groq, Cerebras", Lesson.NO_OPAQUE, r"messages\.\d.{0,200}is unsupported", _BAD),
    Quirk("Mistral, vLLM", Lesson.NO_OPAQUE, r"messages.{0,200}extra inputs are not", _BAD),
    #
    Quirk("all", faults.KEY_REFUSED, statuses=(401,)),
    Quirk("xAI", faults.KEY_REFUSED, r"(invalid|incorrect)[ _]api[ _]key", _OURS),
    Quirk("Gemini", faults.KEY_REFUSED, r"key not valid", _OURS),
    Quirk("OpenAI", faults.NO_CREDIT, r"insufficient.(quota|credit|balance)|billing.hard", _OURS),
    # Gemini says of its rate limits what OpenAI says of spent credit.
    Quirk("Gemini", faults.RATE_LIMIT, r"retryDelay|RESOURCE_EXHAUSTED|please retry in"),
    Quirk("OpenAI", faults.NO_CREDIT, r"exceeded your current quota", _OURS),
    Quirk("Anthropic", faults.NO_CREDIT, r"credit balance", _OURS),
    Quirk("xAI", faults.NO_CREDIT, r"used all available credits|spending limit", _OURS),
    Quirk("OpenRouter, DeepSeek", faults.NO_CREDIT, statuses=(402,)),
    Quirk("Groq, OpenAI", faults.OVER_TOKEN_RATE, r"request too large.{0,300}tokens per min"),
    Quirk("several", faults.TOO_MANY_AT_ONCE, r"concurren|simultaneous|parallel req", _PASSING),
    Quirk("Ollama", faults.TOO_MANY_AT_ONCE, r"server (is )?busy|no slots? available", _PASSING),
    Quirk("llama.cpp", faults.SHARED_WINDOW_FULL, r"context size has been exceeded"),
    Quirk("llama.cpp", faults.LOADING, r"loading model", (503,)),
    Quirk("all", faults.RATE_LIMIT, statuses=(429,)),
    Quirk("Groq", faults.RATE_LIMIT, r"rate[ _]limit|tokens per min", (200, 400, 403, 413)),
    Quirk("Bedrock", faults.RATE_LIMIT, r"throttlingException|too many (tokens|requests), please"),
    Quirk("Azure", faults.FILTERED, r"content_filter|content management policy|ResponsibleAI"),
    Quirk("OpenRouter", faults.FILTERED, r"requires moderation|input was flagged", (403,)),
    Quirk("OpenAI, vLLM", faults.WINDOW_FULL, r"context[ _](length|window|size|limit)"),
    Quirk("Anthropic, Bedrock", faults.WINDOW_FULL, r"(prompt|input) (is )?too (long|large)"),
    Quirk("xAI, vLLM", faults.WINDOW_FULL, r"max(imum)? (context|(prompt|model|sequence) length)"),
    Quirk("Gemini, Copilot", faults.WINDOW_FULL, r"(input|prompt) (token|length).{0,40}exceed"),
    Quirk("Gemini", faults.WINDOW_FULL, r"exceeds the maximum number of tokens|too many tokens"),
    Quirk("Groq, Cerebras", faults.WINDOW_FULL, r"reduce the length of the (messages|prompt)"),
    Quirk("Kimi", faults.WINDOW_FULL, r"exceeded model token limit|token limit exceeded"),
    Quirk("LM Studio", faults.WINDOW_FULL, r"context (the )?overflows|\bn_ctx\b"),
    Quirk("TGI", faults.WINDOW_FULL, r"inputs.{0,40}(must be <=|must have less than)"),
    Quirk("DashScope", faults.WINDOW_FULL, r"range of input length should be"),
    Quirk("all", faults.WINDOW_FULL, statuses=(413,)),
    Quirk("Groq", faults.BAD_SAMPLE, r"failed_generation|tool_use_failed|output_parse_failed"),
    Quirk("Groq", faults.BAD_SAMPLE, r"failed to call a function|tool call validation failed"),
    Quirk("llama.cpp, Ollama", faults.BAD_SAMPLE, r"pars(e|ing) (tool call|input at pos)"),
    Quirk("OpenAI", faults.BAD_SAMPLE, r"model (has )?produced invalid content"),
    Quirk("LM Studio", faults.WRONG_PATH, r"unexpected endpoint or method"),
    Quirk("OpenAI, Azure", faults.NO_SUCH_MODEL, r"model_not_found|DeploymentNotFound", _OURS),
    Quirk("several", faults.NO_SUCH_MODEL, r"(unknown|invalid|no such|not a valid) model", _OURS),
    Quirk("Ollama, vLLM", faults.NO_SUCH_MODEL, r"model.{0,200}(not found|not exist)", _OURS),
    Quirk("all", faults.FORBIDDEN, statuses=(403,)),
    Quirk("all", faults.WRONG_PATH, statuses=(404, 405, 501, *range(300, 400))),
    Quirk("all", faults.SERVER_ERROR, statuses=(200, 408, 409, 425, 498, *range(500, 1000))),
    Quirk("all", faults.BAD_REQUEST),
)

# The fields in which a refusal quotes the model or the request. Their words are not the server's.
QUOTES = ("failed_generation", "input")
# Where a refusal states the window's size. The first that fits holds.
WINDOW_SIZES = (
    r'n_ctx"?: (\d+)',
    r"(\d+) maximum\b",
    r"input length should be \[\d+, (\d+)",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"(?:context (?:length|window|size)|(?:prompt|model|sequence|allowed input) length|limit"
    r"|tokens allowed|must be <=|less than)(?: is| of)?(?: only)?:? \(?(\d+)",
)
# Where one states how long to wait, besides the Retry-After header.
DELAYS = (r'retryDelay": "([\d.]+s)', r"(?:try again|retry) (?:in|after) ((?:[\d.]+ ?[a-z]+)+)")
# The limit, what remains of it, and when it is whole again. The braces take "requests" or "tokens".
LIMIT_HEADERS = (
    ("x-ratelimit-limit-{}", "x-ratelimit-remaining-{}", "x-ratelimit-reset-{}"),
    tuple(f"anthropic-ratelimit-{{}}-{part}" for part in ("limit", "remaining", "reset")),
)
REQUEST_LIMIT_HEADERS = (
    ("x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"),
    ("ratelimit-limit", "ratelimit-remaining", "ratelimit-reset"),
)

# Finish reasons, in lower case. Any other means that the reply was cut.
WHOLE_FINISHES = (
    *("stop", "tool_calls", "tool_call", "function_call", "tool_use"),
    *("eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed"),
)
BROKEN_FINISHES = ("error", "abort")  # the server failed, so the call is made again
FILTER_FINISHES = ("content_filter", "safety", "prohibited_content", "blocklist", "sensitive")

# The fields of a chat message that hold reasoning in words: DeepSeek's and llama.cpp's, which some
# servers want back, and that of OpenRouter, Groq and Ollama, which none does.
RETURNED_REASONING, SHOWN_REASONING = "reasoning_content", "reasoning"
# A provider's own fields all go back with a tool call. With any other reply, only these do.
ALWAYS_RETURNED = ("reasoning_details", "extra_content", "thinking_blocks", "reasoning_opaque")
# What Gemini documents for a call that it did not make.
STAND_IN_SIGNATURE = {
    "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
}
# Token counts that some put beside `prompt_tokens`, and not into its details.
CACHE_READ_COUNTS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
CACHE_WRITE_COUNTS = ("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")


def read_refusal(status: int, body: str) -> tuple[list[Lesson], Fault]:
    """The lessons that a refusal may be asking for, and what it comes to if none helps."""
    fitting = [
        quirk.means
        for quirk in QUIRKS
        if status in quirk.statuses and re.search(quirk.words, body, re.IGNORECASE)
    ]
    lessons = [means for means in fitting if isinstance(means, Lesson)]
    return lessons, next(means for means in fitting if isinstance(means, Fault))
