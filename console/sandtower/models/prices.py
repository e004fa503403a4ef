"""What a model costs and holds, from the settings or from the list that genai-prices ships."""

import contextlib
from dataclasses import dataclass
from typing import Any

import genai_prices
from genai_prices.types import PriceCalculation

from sandtower.core.spec import ModelSpec
from sandtower.models.address import Address
from sandtower.models.api import TokenUsage


@dataclass(frozen=True)
class ListedWindow:
    """A model's context window in tokens, according to the price list."""

    size: int | None = None
    hosted: bool = False  # the list knows the URL too, so the size is that of this very endpoint


def bill(model: ModelSpec, address: Address, usage: TokenUsage | None) -> dict[str, Any]:
    """The fields of `events.Billed`."""
    if usage is None:
        return {"tokens_in": None, "tokens_out": None, "cost": None}
    cost = cost_of(model, address, usage)
    return {"tokens_in": usage.read, "tokens_out": usage.written, "cost": cost}


def knows_price(model: ModelSpec, address: Address) -> bool:
    return cost_of(model, address, TokenUsage(read=1, written=1)) is not None


def cost_of(model: ModelSpec, address: Address, usage: TokenUsage) -> float | None:
    """Dollars, or None if the price is unknown."""
    if model.price is not None:
        return (usage.read * model.price[0] + usage.written * model.price[1]) / 1e6
    if model.scripted:
        return None
    # A known provider's own price comes first. Behind a gateway, the name alone has to do.
    found = _look_up(address.model, address.url, usage) or _look_up(address.model, None, usage)
    return float(found.total_price) if found else None


def listed_window(address: Address) -> ListedWindow:
    nothing = TokenUsage(read=0, written=0)
    own = _look_up(address.model, address.url, nothing)
    if own and own.model.context_window:
        return ListedWindow(own.model.context_window, hosted=True)
    by_name = _look_up(address.model, None, nothing)
    return ListedWindow(by_name.model.context_window if by_name else None)


def _look_up(name: str, url: str | None, usage: TokenUsage) -> PriceCalculation | None:
    cache_read = min(usage.cache_read, usage.read)
    counts = genai_prices.Usage(
        input_tokens=usage.read,
        output_tokens=usage.written,
        cache_read_tokens=cache_read,
        cache_write_tokens=min(usage.cache_written, usage.read - cache_read),
    )
    with contextlib.suppress(LookupError):
        return genai_prices.calc_price(counts, name, provider_api_url=url or None)
    return None
