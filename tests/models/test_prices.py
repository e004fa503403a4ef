"""What calls cost, and which models the project names."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from openai.types.shared import chat_model

from sandtower.core.spec import Credentials, ModelSpec
from sandtower.models.address import address_of
from sandtower.models.api import TokenUsage
from sandtower.models.prices import cost_of, knows_price
from tests.support.endpoint import delta, events

ROOT = Path(__file__).parents[2]


def priced(model, credentials=None):
    return model, address_of(model, credentials or Credentials())


def test_neither_the_default_nor_an_example_names_a_model_that_is_being_shut_down():
    deprecated = set(re.findall(r'"([\w.-]+)"', inspect.getsource(chat_model).split('"""')[1]))
    assert "gpt-5-mini" in deprecated
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.*")]
    words = re.findall(r"[\w.-]*\w", " ".join(file.read_text() for file in files))
    assert deprecated & {ModelSpec().name, *words} == set()


def test_prices_need_no_autogen_and_count_cached_tokens():
    assert knows_price(*priced(ModelSpec()))
    assert not knows_price(*priced(ModelSpec(name="llama3.2")))
    assert not knows_price(*priced(ModelSpec(scripted=True)))
    usage = TokenUsage(read=10_000, written=0, cache_read=10_000)
    assert cost_of(*priced(ModelSpec()), usage) == pytest.approx(0.00075)
    check = "import sys, sandtower.models.calls; assert 'autogen_core' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_provider_that_the_environment_names_sets_the_price():
    model = ModelSpec(name="openai/gpt-oss-120b")
    groq = Credentials(base_url="https://api.groq.com/openai/v1")  # only looked up in the list
    given = model.model_copy(update={"base_url": "https://api.groq.com/openai/v1"})
    usage = TokenUsage(read=1000, written=1000)
    assert cost_of(*priced(model, groq), usage) == cost_of(*priced(given), usage) > 0


@pytest.mark.parametrize(
    ("name", "usage", "cost"),
    [
        ("gpt-5.4-mini", {"completion_tokens": 10, "total_tokens": 4000}, 0.00075 + 3000 * 4.5e-6),
        ("claude-sonnet-4-5", {"prompt_tokens_details": {"cache_write_tokens": 1000}}, 0.00375),
    ],
)
async def test_hidden_thinking_and_cache_writes_are_counted(bench, name, usage, cost):
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, **usage}
    await bench.run(events({**delta("stop", content="done"), "usage": usage}), model={"name": name})
    assert bench.recorded("reply")[0].cost == pytest.approx(cost)
