"""The guard for backends that cut a long prompt without saying so."""

import re
from collections.abc import Iterator

from corral.domain import json
from corral.domain.messages import Part, Text, Thinking, Tokens, ToolCall, ToolResult
from corral.domain.profile import Profile
from corral.models.exchange import ModelError
from corral.models.prompt import Prompt

# Tokenizers take a short word, a digit, a little punctuation or a wide character at a time. This errs on the high side.
_TOKEN = re.compile(r"[A-Za-z]{1,6}|[!-/:-@\[-`{-~]{1,2}|\S|\n|\s{2,16}")
_TOKENS_PER_PART = 8
_TOKENS_PER_IMAGE = 1000
_ROOM_TO_REPLY = 256


def check_before(prompt: Prompt) -> None:
    profile = prompt.request.profile
    texts = [prompt.request.system, *(f"{t.name} {t.description} {json.text(t.input_schema)}" for t in prompt.tools)]
    texts += (text for turn in prompt.turns for part in turn.parts for text in _texts(part))
    estimate = _TOKENS_PER_IMAGE * len(prompt.attachments)
    for text in texts:
        estimate += _TOKENS_PER_PART + len(_TOKEN.findall(text[: profile.context_window * 16]))
        if estimate + _ROOM_TO_REPLY > profile.context_window:
            raise _too_long(profile)


def check_after(profile: Profile, tokens: Tokens) -> None:
    """A backend that ran out of room has dropped the start of the prompt to go on."""
    if tokens.input + tokens.cache_read + tokens.output >= profile.context_window:
        raise _too_long(profile)


def _texts(part: Part) -> Iterator[str]:
    match part:
        case Text():
            yield part.text
        case Thinking():
            yield json.text(part.payload)
        case ToolCall():
            yield f"{part.name} {json.text(part.input)}"
        case ToolResult():
            yield from (text for inner in part.content for text in _texts(inner))


def _too_long(profile: Profile) -> ModelError:
    return ModelError(
        f"The conversation does not fit the {profile.context_window:,}-token window of {profile.id}, whose backend "
        "would drop part of it without notice. Give the model a larger window (for Ollama, OLLAMA_CONTEXT_LENGTH).",
        "too_long",
    )
