"""An agent kept as a file: the API's fields as front matter, and the system prompt as the body."""

from pathlib import Path

from pydantic import ValidationError

from corral.cli import front_matter
from corral.cli.failure import Usage
from corral.domain.json import JsonObject
from corral.domain.resources.agents import AgentCreate
from corral.domain.wire import explain


def read(path: Path, defaults: JsonObject) -> JsonObject:
    """Returns every field, null where the file has none, so that an update clears what was taken out of it."""
    given, body = front_matter.read(path, AgentCreate.model_fields)
    if body and given.get("system"):
        raise Usage(f"{path}: the body is the system prompt, so `system` cannot be given as well.")
    given = {key: value for key, value in given.items() if value is not None}
    fields = defaults | {"name": path.stem} | ({"system": body} if body else {}) | given
    try:
        agent = AgentCreate.model_validate({"model": "chosen later"} | fields).model_dump(mode="json")
    except ValidationError as error:
        raise Usage(f"{path}: {explain(error.errors())}") from None
    except ValueError as error:
        raise Usage(f"{path}: {error}") from None
    return agent if "model" in given else agent | {"model": None}
