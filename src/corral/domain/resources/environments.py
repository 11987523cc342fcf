"""Environments: what a session's sandbox holds and may reach."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from corral.domain.lenience import FilledIn
from corral.domain.resources.common import Description, Metadata, MetadataPatch, Name, Record
from corral.domain.resources.hosts import HostPattern
from corral.domain.resources.images import ImageName
from corral.domain.wire import Wire

_Package = Annotated[str, StringConstraints(min_length=1, max_length=512)]


class _NullIsDefault(FilledIn):
    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None or name not in cls.model_fields}
        return fields


class Unrestricted(Wire):
    type: Literal["unrestricted"] = "unrestricted"


class Limited(_NullIsDefault):
    filled_in = ("allowed_hosts", "allow_mcp_servers", "allow_package_managers")

    type: Literal["limited"]
    allowed_hosts: Annotated[list[HostPattern], Field(max_length=1000)] = Field(default_factory=list)
    allow_mcp_servers: bool = False
    allow_package_managers: bool = False


class Packages(_NullIsDefault):
    filled_in = ("apt", "cargo", "gem", "go", "npm", "pip")

    type: Literal["packages"] = "packages"
    apt: list[_Package] = Field(default_factory=list)
    cargo: list[_Package] = Field(default_factory=list)
    gem: list[_Package] = Field(default_factory=list)
    go: list[_Package] = Field(default_factory=list)
    npm: list[_Package] = Field(default_factory=list)
    pip: list[_Package] = Field(default_factory=list)

    def declared(self) -> dict[str, list[str]]:
        """The lists that are not empty, by package manager."""
        return {manager: names for manager, names in self if manager != "type" and names}


class CloudConfig(_NullIsDefault):
    filled_in = ("networking", "packages", "image")

    type: Literal["cloud"] = "cloud"
    networking: Annotated[Unrestricted | Limited, Field(discriminator="type")] = Unrestricted()
    packages: Packages = Field(default_factory=Packages)
    image: ImageName = Field("", exclude_if=lambda name: not name)
    """An extension: its sandboxes are containers of this image."""


class SelfHostedConfig(Wire):
    type: Literal["self_hosted"]


def _current_type_name(config: Any) -> Any:
    legacy = isinstance(config, dict) and config.get("type") == "anthropic_cloud"
    return config | {"type": "cloud"} if legacy else config


Config = Annotated[CloudConfig | SelfHostedConfig, Field(discriminator="type"), BeforeValidator(_current_type_name)]


class Environment(Record):
    kind: ClassVar[str] = "environment"

    type: Literal["environment"] = "environment"
    name: str
    description: str | None
    config: Config
    metadata: dict[str, str]
    scope: Literal["organization"] = "organization"

    @property
    def is_self_hosted(self) -> bool:
        return isinstance(self.config, SelfHostedConfig)

    @property
    def sandbox(self) -> CloudConfig:
        """What a sandbox here may have and reach. For a self-hosted environment, that is nothing."""
        return self.config if isinstance(self.config, CloudConfig) else CloudConfig(networking=Limited(type="limited"))


class _EnvironmentParams(Wire):
    description: Description | None = None
    config: Config | None = None
    scope: Literal["organization", "account"] | None = None


class EnvironmentCreate(_EnvironmentParams):
    name: Name
    metadata: Metadata = Field(default_factory=dict)


class EnvironmentUpdate(_EnvironmentParams):
    name: Name | None = None
    metadata: MetadataPatch | None = None


class EnvironmentDeleted(Wire):
    type: Literal["environment_deleted"] = "environment_deleted"
    id: str
    environment_id: str
