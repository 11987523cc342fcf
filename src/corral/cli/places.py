"""Where the data and the config are. The working directory is never searched: a cloned project is not trusted."""

import os
from pathlib import Path

import platformdirs


def data_folder(given: Path | None = None) -> Path:
    return Path(given or os.environ.get("CORRAL_DATA") or platformdirs.user_data_path("corral")).expanduser().absolute()


def default_config_file() -> Path:
    return platformdirs.user_config_path("corral") / "corral.toml"


def config_file(given: Path | None = None) -> Path | None:
    """A file that was named has to exist, which loading it checks. The default one need not."""
    if named := given or os.environ.get("CORRAL_CONFIG"):
        return Path(named).expanduser().absolute()
    return default_config_file() if default_config_file().exists() else None
