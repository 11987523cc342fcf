"""The process that serves one local model.

It reads one line of JSON from stdin, and answers with one on stdout once the model is ready or has failed. It exits
when stdin closes, which the system sees to however its parent ends.
"""

import json
import os
import sys
import threading
from importlib.resources import files
from pathlib import Path

import xllamacpp

from corral.domain.errors import Misconfigured
from corral.models.catalog import catalog
from corral.models.local.weights import obtain, ready


def main() -> None:
    order = json.loads(sys.stdin.readline())
    answer = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # llama.cpp logs to both.
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    try:
        path = ready(name := order["name"])
        name, path = (name, path) if path else obtain(name)
    except Misconfigured as error:
        print(json.dumps({"error": error.message}), file=answer, flush=True)
        return
    server = xllamacpp.Server(_parameters(name, path, order["window"], order["key"]))
    print(json.dumps({"name": name, "url": server.listening_address}), file=answer, flush=True)
    watcher.join()


def _exit_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)


def _parameters(name: str, path: Path, window: int, key: str) -> xllamacpp.CommonParams:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(path)
    parameters.n_ctx = window
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = 0
    parameters.api_keys = [key]
    parameters.ui = False
    parameters.endpoint_slots = False
    parameters.cache_ram_mib = 1024
    if recipe := catalog().local.recipes.get(name):
        template = files("corral.models.local").joinpath("template.jinja").read_text("utf-8")
        parameters.chat_template = f"{{%- set empty_thought = {json.dumps(recipe.empty_thought)} -%}}{template}"
        # These models go on making calls up to the token limit, whatever parallel_tool_calls says.
        parameters.antiprompt = ["</tool_call>"]
    return parameters


if __name__ == "__main__":
    main()
