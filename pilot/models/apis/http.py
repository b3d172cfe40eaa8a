"""JSON requests to a server of the user's own.

They go through the OpenAI library's `post`, for its retries. Its typed methods and pydantic-ai would add half a second
of imports, and would turn down the near misses that such servers send.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import openai
from pydantic import BaseModel, ValidationError

from pilot.models.apis.interface import DEADLINE_S, RETRIES, ApiError, http_error, unreachable
from pilot.models.interface import ToolSpec
from quackd_mcp.common.text import clip

Reply = TypeVar("Reply", bound=BaseModel)


class JsonClient:
    def __init__(self, url: str, key: str | None) -> None:
        # Given no key, the library would send OPENAI_API_KEY.
        key = key or "api-key-not-set"
        self._client = openai.AsyncOpenAI(base_url=url, api_key=key, max_retries=RETRIES, timeout=DEADLINE_S)

    async def close(self) -> None:
        await self._client.close()

    async def post(self, path: str, body: Mapping[str, Any], reply: type[Reply]) -> Reply:
        try:
            text = await self._client.post(path, body=body, cast_to=str)
        except openai.APIStatusError as error:
            raise http_error(error.status_code, error.body) from None
        except openai.APIConnectionError as error:
            raise unreachable(error.__cause__ or error) from None
        try:
            return reply.model_validate_json(text)
        except ValidationError:
            raise ApiError(f"failed: its reply to {path} is not in that API's form: {clip(text, 2000)}") from None


def function_tool(tool: ToolSpec) -> dict[str, Any]:
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
    }
