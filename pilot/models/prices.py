"""Published rates, from the table that ships inside genai-prices. Nothing is fetched."""

from typing import Any

from pilot.common.price import SELF_HOSTED, Price
from pilot.models.catalogue import ModelChoice, Provider


def published(provider: Provider, model: str) -> Price | None:
    import genai_prices

    try:
        rates = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider.priced_as).model_price
    except LookupError:
        return None
    given = [_base(getattr(rates, f"{name}_mtok", None)) for name in ("input", "output", "cache_read", "cache_write")]
    if given[0] is None or given[1] is None:
        return None
    return Price(given[0], given[1], f"genai-prices {genai_prices.__version__}", given[2], given[3])


def _base(rate: Any) -> float | None:
    """The lowest tier, since the prompt is bounded far below any other."""
    return None if rate is None else float(getattr(rate, "base", rate))


def price_of(choice: ModelChoice) -> Price | None:
    if choice.provider.priced_as:
        return published(choice.provider, choice.model)
    # A server that wants a key may well send a bill.
    return None if choice.key else SELF_HOSTED
