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


def of_project(kind: str, name: str) -> Path | None:
    """.corral/KIND/NAME.md, from here up to the repository's root. Folders above that may belong to anyone."""
    folders = [Path.cwd(), *Path.cwd().parents]
    depth = next((depth for depth, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    files = (path for folder in folders[: depth + 1] for path in sorted(folder.glob(f".corral/{kind}/*.[mM][dD]")))
    return next((path for path in files if path.stem == name), None)
