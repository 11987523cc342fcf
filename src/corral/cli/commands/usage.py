from typing import Annotated

import typer
from rich.text import Text

from corral.cli import output, units
from corral.cli.connection import connect
from corral.cli.display import layout
from corral.cli.moments import moment
from corral.cli.options import Json
from corral.cli.text import one_line, short_id
from corral.domain.resources.keys import ENVIRONMENT_KEY, Grouping, UsageReport, UsageRow

_HEADINGS = ("SESSIONS", "REQUESTS", "INPUT", "CACHED", "OUTPUT", "COST")


def usage(
    by: Annotated[Grouping, typer.Option(help="What each line stands for.")] = "key",
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="As 30d or 2030-01-31. Default: the start of this month.")
    ] = None,
    as_json: Json = False,
) -> None:
    period = {"since": moment("--since", since, ahead=False).isoformat()} if since is not None else {}
    answer = connect().get("/v1/usage", {"by": by, **period})
    report = UsageReport(**answer)
    if as_json:
        output.print_json(answer)
    elif report.data:
        _print(report)
    else:
        output.note(f"Nothing has been used since {report.since:%Y-%m-%d %H:%M} UTC.")


def _print(report: UsageReport) -> None:
    rows = [[_label(row), *_amounts(row)] for row in report.data]
    total = [Text(cell, "bold") for cell in (f"since {report.since:%Y-%m-%d}", *_amounts(report.total))]
    layout.print_table((report.by.upper(), *_HEADINGS), [*rows, total], right=range(1, len(_HEADINGS) + 1))
    if unpriced := report.total.unpriced_requests:
        output.note(f"+ leaves out {units.count(unpriced, 'request')} to models that have no price in corral.toml.")


def _label(row: UsageRow) -> str:
    if row.id is None:
        return "(no key)"
    if row.id == ENVIRONMENT_KEY.id:
        return str(row.name)
    short = short_id(row.id) if row.id.startswith(("apikey_", "agent_", "sesn_")) else one_line(row.id, 40)
    return f"{one_line(row.name, 28)} ({short})" if row.name else short


def _amounts(row: UsageRow) -> list[str]:
    fresh = row.input_tokens + row.cache_write_tokens
    counts = row.sessions, row.requests, fresh, row.cache_read_tokens, row.output_tokens
    return [*(f"{count:,}" for count in counts), units.dollars(row.cost_usd) + "+" * bool(row.unpriced_requests)]
