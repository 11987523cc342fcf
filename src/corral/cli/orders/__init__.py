"""Work orders in the terminal: their files, starting them, and their receipts."""

from typing import Annotated

import typer

ORDERS = "/v1/work_orders"

Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set one of the order's inputs. Repeatable.")
]
Trust = Annotated[bool, typer.Option("--trust", help="Grant the secrets and hosts that the order asks for, unasked.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the order's file if it exists.")]
