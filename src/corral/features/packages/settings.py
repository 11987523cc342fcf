"""The `[packages]` and `[toolchains]` tables of corral.toml."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from corral.domain.wire import Wire
from corral.sandbox.folder import TREES

_SANDBOX_OWN = (*TREES.values(), "/proc", "/dev", "/etc", "/usr", "/run/corral", "/var/tmp", "/opt/corral")
_Manager = Literal["apt", "cargo", "gem", "go", "npm", "pip"]
_Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


def _mountable(path: Path) -> Path:
    path = path.expanduser()
    if not path.is_absolute() or ".." in path.parts or ":" in str(path):
        raise ValueError("must be an absolute path with no '..' or ':'")
    if covered := [own for own in _SANDBOX_OWN if PurePosixPath(own).is_relative_to(path)]:
        raise ValueError(f"{path} would cover the sandbox's own {covered[0]}")
    if not path.is_dir():
        raise ValueError(f"{path} is not a folder")
    return path


class Toolchain(Wire):
    path: Annotated[Path, AfterValidator(_mountable)]
    """It has the same path in a sandbox, since programs have theirs built in."""
    bin: list[Path] = Field(default_factory=lambda: [Path("bin")])
    variables: dict[_Variable, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _programs_are_inside(self) -> Self:
        for folder in self.bin:
            if folder.is_absolute() or ".." in folder.parts or not (self.path / folder).is_dir():
                raise ValueError(f"bin: {folder} must be the relative path of a folder in {self.path}")
        if "PATH" in self.variables:
            raise ValueError("variables: set PATH through bin")
        return self


class Packages(Wire):
    managers: frozenset[_Manager] = frozenset(get_args(_Manager))
    build_seconds: Annotated[float, Field(gt=0, le=86_400)] = 1200
    retry_seconds: Annotated[float, Field(ge=0, le=86_400)] = 30
    """For this long, sandboxes that start are told of a failed build instead of waiting for another."""
    keep_days: Annotated[float, Field(ge=0, le=36_500)] = 14


class PackageSettings(Wire):
    packages: Packages = Field(default_factory=Packages)
    toolchains: dict[str, Toolchain] = Field(default_factory=dict)
