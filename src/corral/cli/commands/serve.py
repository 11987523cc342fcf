import json
from typing import Annotated

import typer

from corral.cli import extras, places
from corral.cli.options import Config, Data, Json, Sandbox
from corral.cli.startup import lean_imports

with lean_imports():
    from corral import server, settings
    from corral.cluster.settings import Role
    from corral.models.local import is_local


def serve(
    data: Data = None,
    config: Config = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8420,
    role: Annotated[Role | None, typer.Option(help="Serve as a node of a cluster.")] = None,
    advertise: Annotated[str | None, typer.Option(metavar="URL", help="Where other nodes reach this one.")] = None,
    sandbox: Sandbox = None,
    as_json: Json = False,
) -> None:
    loaded = settings.load(places.config_file(config), **({"sandbox": sandbox} if sandbox else {}))
    if loaded.default_model and is_local(loaded.default_model, loaded):
        extras.install("local")
    if loaded.sandbox == "docker" or loaded.containers.model_fields_set:
        extras.install("docker")
    if role:
        extras.install("cluster")

    def announce(url: str) -> None:
        print(json.dumps({"url": url}) if as_json else url, flush=True)

    server.serve(
        loaded, data=places.data_folder(data), host=host, port=port, role=role, advertise=advertise, on_ready=announce
    )
