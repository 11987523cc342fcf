"""The operator's own folders of programs, which every sandbox gets."""

from collections.abc import Mapping

from corral.domain.binds import Bind
from corral.features.packages.settings import Toolchain
from corral.ports import Mounted


def mounted(toolchains: Mapping[str, Toolchain]) -> Mounted:
    binds = [Bind(toolchain.path, str(toolchain.path)) for toolchain in toolchains.values()]
    variables = {name: value for toolchain in toolchains.values() for name, value in toolchain.variables.items()}
    return Mounted(binds, {**variables, "PATH": search_path(toolchains)})


def search_path(toolchains: Mapping[str, Toolchain]) -> tuple[str, ...]:
    return tuple(str(toolchain.path / folder) for toolchain in toolchains.values() for folder in toolchain.bin)
