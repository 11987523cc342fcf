"""What OpenAI's two protocols have in common."""

from corral.domain.json import JsonObject
from corral.domain.messages import Text, Tokens, ToolResult
from corral.models.draft import count
from corral.models.prompt import Prompt
from corral.models.protocols import given

PDF_NAME = "document.pdf"


def options(prompt: Prompt) -> JsonObject:
    request = prompt.request
    return given(
        model=prompt.model,
        stream=True,
        temperature=request.profile.temperature,
        service_tier="priority" if request.config.speed == "fast" else None,
        prompt_cache_key=request.cache_key if request.profile.cache_marks else None,
    )


def result_text(result: ToolResult) -> str:
    """These protocols have no flag for an error, so it goes into the words."""
    text = "\n".join([part.text for part in result.content if isinstance(part, Text)]) or "See the attachment."
    return f"Error: {text}" if result.is_error else text


def tokens(usage: JsonObject, prompt: str, output: str) -> Tokens:
    """OpenAI's count of the prompt includes the cached tokens."""
    details = usage.get(f"{prompt}_details")
    read, written = count(details, "cached_tokens"), count(details, "cache_write_tokens")
    return Tokens(max(count(usage, prompt) - read - written, 0), count(usage, output), read, written)
