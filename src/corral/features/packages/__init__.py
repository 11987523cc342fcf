"""The software in a sandbox: declared packages, the registries that they come from, and the operator's toolchains."""

from pathlib import Path

from corral.api.core import Core
from corral.features import Feature
from corral.features.packages.provision import Provision
from corral.features.packages.settings import PackageSettings


def feature(core: Core, settings: PackageSettings, data: Path) -> Feature:
    provision = Provision(settings, core.store, core.hands, core.network, data / "packages")
    return Feature(toolsets=[provision], mounts=[provision], grants=[provision], close=provision.close)
