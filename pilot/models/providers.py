"""From a choice to pydantic-ai's model. Only the named vendor's library is imported."""

from pydantic_ai.models import Model

from pilot.models.catalogue import ModelChoice


def build(choice: ModelChoice) -> Model:
    return {"anthropic": _anthropic, "gemini": _gemini}.get(choice.provider.name, _openai)(choice)


def _anthropic(choice: ModelChoice) -> Model:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    return AnthropicModel(choice.model, provider=AnthropicProvider(api_key=choice.key, base_url=choice.url))


def _gemini(choice: ModelChoice) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    return GoogleModel(choice.model, provider=GoogleProvider(api_key=choice.key, base_url=choice.url))


def _openai(choice: ModelChoice) -> Model:
    from openai.types.chat import ChatCompletion
    from pydantic_ai.models.openai import LenientChatCompletion, OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    if choice.url is None:
        return OpenAIResponsesModel(choice.model, provider=OpenAIProvider(api_key=choice.key))
    # Chat completions is the one API that every compatible server and gateway has.
    provider = OpenAICompatibleProvider(choice.provider.name, base_url=choice.url, api_key=choice.key)
    model = OpenAIChatModel(choice.model, provider=provider)
    # Left to their first use, these would be imported and built while the first turn waits.
    _ = provider.client.chat.completions
    for reply in (ChatCompletion, LenientChatCompletion):
        reply.model_rebuild()
    return model
