import json
from typing import Annotated

import typer

from corral import maintenance, settings
from corral.cli import places
from corral.cli.options import Config, Data, Json

keys = typer.Typer()


@keys.command()
def create(
    data: Data = None,
    config: Config = None,
    workspace: Annotated[str, typer.Option(metavar="NAME", help="Made if it is new.")] = "default",
    as_json: Json = False,
) -> None:
    """Make an API key and print it. It cannot be shown again."""
    loaded = settings.load(places.config_file(config))
    key = maintenance.create_key(loaded, data=places.data_folder(data), workspace=workspace)
    print(json.dumps({"key": key, "workspace": workspace}) if as_json else key)
