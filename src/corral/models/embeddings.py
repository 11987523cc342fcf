"""The embeddings endpoint of OpenAI's API, which Ollama, vLLM and llama.cpp have too."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from corral.models.exchange import ModelError

if TYPE_CHECKING:
    from corral.models.connection import Connection


class _Item(BaseModel):
    index: int = 0
    embedding: Annotated[list[FiniteFloat], Field(min_length=1, max_length=16_384)]


class _Answer(BaseModel):
    data: list[_Item]


async def embed(connection: "Connection", name: str, texts: Sequence[str]) -> list[list[float]]:
    provider = connection.provider
    if provider.protocol == "anthropic":
        raise ModelError(f"The provider {provider.name} speaks Anthropic's protocol, which has no embeddings.")
    answer = await connection.call("/embeddings", {"model": name, "input": list(texts), "encoding_format": "float"})
    try:
        items = _Answer.model_validate(answer).data
    except ValidationError:
        items = []
    if len(items) != len(texts):
        raise ModelError(f"The provider {provider.name} did not answer with one embedding for each text.")
    return [item.embedding for item in sorted(items, key=lambda item: item.index)]
