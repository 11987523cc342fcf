"""Options that travel together, declared once as the fields of a dataclass."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import update_wrapper
from inspect import Parameter, Signature, signature
from typing import Any, get_args


class Only:
    """Annotates a group of which a command takes only these options."""

    def __init__(self, *names: str) -> None:
        self.names = names


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a dataclass, whose fields Typer then sees as options of the command's own."""
    parameters: list[Parameter] = []
    groups: dict[str, tuple[Any, list[str]]] = {}
    for parameter in signature(command).parameters.values():
        group, *notes = get_args(parameter.annotation) or [parameter.annotation]
        if is_dataclass(group) and isinstance(group, type):
            fields = signature(group).parameters
            names = list(notes[0].names if notes else fields)
            groups[parameter.name] = group, names
            parameters += (fields[name] for name in names)
        else:
            parameters.append(parameter)

    def call(**given: Any) -> None:
        for parameter, (group, names) in groups.items():
            given[parameter] = group(**{name: given.pop(name) for name in names})
        command(**given)

    update_wrapper(call, command)
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    call.__signature__ = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters])  # type: ignore[attr-defined]
    return call
