from corral.cli import connection, output, places
from corral.cli.background import Background
from corral.cli.failure import Usage
from corral.cli.options import Json


def down(as_json: Json = False) -> None:
    """Sessions that are running go on when the next command starts it again."""
    if connection.remote():
        raise Usage("CORRAL_URL names a server, which `corral down` cannot stop. Unset it to stop the background one.")
    stopped = Background(places.data_folder()).down()
    output.note("Stopped the background server." if stopped else "The background server is not running.")
    output.answer({"stopped": stopped}, "", as_json=as_json)
