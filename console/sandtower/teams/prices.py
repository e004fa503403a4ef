"""What a model call costs, from the settings or from the price list that genai-prices ships."""

import contextlib

import genai_prices

from sandtower.core.spec import ModelSpec


def knows_price(model: ModelSpec) -> bool:
    return cost_of(model, 1, 1) is not None


def cost_of(model: ModelSpec, tokens_in: int, tokens_out: int, cached: int = 0) -> float | None:
    """Dollars, or None if the price is unknown. `cached` is a part of `tokens_in`."""
    if model.price is not None:
        return (tokens_in * model.price[0] + tokens_out * model.price[1]) / 1e6
    if model.scripted:
        return None
    config = (model.component or {}).get("config")
    config = config if isinstance(config, dict) else {}
    name = str(config.get("model") or model.name)
    url = config.get("base_url") or config.get("azure_endpoint") or model.base_url
    usage = genai_prices.Usage(
        input_tokens=tokens_in, output_tokens=tokens_out, cache_read_tokens=min(cached, tokens_in)
    )
    # A known provider's own price comes first. Behind a gateway, the name alone has to do.
    for provider in (str(url), None) if url else (None,):
        with contextlib.suppress(LookupError):
            return float(
                genai_prices.calc_price(usage, name, provider_api_url=provider).total_price
            )
    return None
