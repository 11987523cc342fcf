"""The shipped data in catalog.toml."""

import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files

from corral.domain.wire import Wire
from corral.models.settings import Overrides, ProtocolName


class Vendor(Wire):
    protocol: ProtocolName
    base_url: str
    api_key_env: str
    base_url_env: str
    serves: list[str]
    default_model: str


class Family(Overrides):
    match: list[str]


class Recipe(Wire):
    architecture: str
    pre_tokenizer: str
    empty_thought: bool = False
    """The model answers without reasoning when its turn opens with an empty thought."""


class Local(Wire):
    choices: list[str]
    quantizations: list[str]
    embedding: str
    recipes: dict[str, Recipe]


class Catalog(Wire):
    vendors: dict[str, Vendor]
    families: list[Family]
    backends: dict[str, Overrides]
    local: Local


@cache
def catalog() -> Catalog:
    return Catalog.model_validate(tomllib.loads(files("corral.models").joinpath("catalog.toml").read_text("utf-8")))


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
