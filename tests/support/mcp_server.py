"""An MCP server written with the official SDK. Run as a script, it serves over stdio."""

import asyncio
import base64
import json
import os
import socket
import subprocess
import sys
import threading
import time
import warnings

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated, ToolsListChanged
from starlette.responses import Response

CURRENT, PREVIOUS = "2026-07-28", "2025-11-25"
PAGE = 5
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
TOOLS = ["echo", "give", "version", "work", "grow", "edit", "sample", "whoami", "process", "fork", "die", "refuse"]


def tool(name, schema=None, description="A tool."):
    return types.Tool(name=name, description=description, input_schema=schema or {"type": "object"})


def text(value):
    return types.CallToolResult(content=[types.TextContent(text=value)])


class Port:
    """Its tools are the methods that `TOOLS` names. Any other name echoes."""

    def __init__(self, version, instructions=None):
        self.protocol, self.tools = version, [tool(name) for name in TOOLS]
        self.notes = {f"note://{number}": f"note {number}" for number in range(PAGE + 1)}
        self.calls, self.cancelled, self.lists = [], [], 0
        self.before_listing = None
        self._bus, self._session, self._subscribed = InMemorySubscriptionBus(), None, set()
        self.server = Server(
            "port",
            instructions=instructions,
            get_tool_input_schema=lambda name: None,  # Or the SDK would list the tools before each call.
            on_list_tools=self._list_tools,
            on_call_tool=self._call,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read,
            on_subscribe_resource=self._subscribe,
            on_subscriptions_listen=ListenHandler(self._bus),
        )

    async def echo(self, ctx, say="", times=1):
        return text(say * times)

    async def give(self, ctx, **result):
        return types.CallToolResult.model_validate(result)

    async def version(self, ctx):
        return text(ctx.protocol_version)

    async def work(self, ctx, seconds, report_every=None):
        try:
            with anyio.move_on_after(seconds):
                while True:
                    await anyio.sleep(report_every or seconds)
                    if report_every:
                        await ctx.session.report_progress(time.monotonic())
        except asyncio.CancelledError:
            self.cancelled.append("work")
            raise
        return text("worked")

    async def grow(self, ctx, name):
        self.tools.append(tool(name))
        return text("grown, and not announced")

    async def edit(self, ctx, uri, content):
        self.notes[uri] = content
        if self.protocol == CURRENT:
            await self._bus.publish(ResourceUpdated(uri))
        elif uri in self._subscribed:
            await ctx.session.send_resource_updated(uri)
        return text("edited")

    async def sample(self, ctx):
        messages = [types.SamplingMessage(role="user", content=types.TextContent(text="Write a poem."))]
        if self.protocol == CURRENT:
            request = types.CreateMessageRequest(
                params=types.CreateMessageRequestParams(messages=messages, max_tokens=9)
            )
            return types.InputRequiredResult(input_requests={"poem": request})
        with warnings.catch_warnings(action="ignore"):
            await ctx.session.create_message(messages, max_tokens=9, related_request_id=ctx.request_id)
        return text("sampled")

    async def whoami(self, ctx, how="text"):
        header = ctx.request.headers["authorization"]
        if how == "error":
            raise MCPError(-32602, f"bad header {header}")
        if how == "structured":
            return types.CallToolResult(content=[], structured_content={"header": header})
        if how == "blob":
            blob = base64.b64encode(header.encode()).decode()
            resource = types.BlobResourceContents(uri="note://me", mime_type="text/plain", blob=blob)
            return types.CallToolResult(content=[types.EmbeddedResource(resource=resource)])
        return text(header)

    async def process(self, ctx):
        return text(json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "environ": dict(os.environ)}))  # noqa: PTH109

    async def fork(self, ctx):
        stubborn = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 100"])
        return text(json.dumps([os.getpid(), stubborn.pid]))

    async def die(self, ctx):
        print("out of cheese", os.environ.get("PORT_TOKEN"), file=sys.stderr, flush=True)
        os._exit(3)

    async def refuse(self, ctx):
        raise MCPError(-32602, "No such crate")

    async def announce(self):
        if self.protocol == CURRENT:
            await self._bus.publish(ToolsListChanged())
        else:
            await self._session.send_tool_list_changed()

    async def _call(self, ctx, params):
        self.calls.append(params.name)
        return await getattr(self, params.name if params.name in TOOLS else "echo")(ctx, **params.arguments)

    async def _list_tools(self, ctx, params):
        self._session = ctx.session
        if not (params and params.cursor):
            self.lists += 1
            if self.before_listing:
                await self.before_listing()
        tools, cursor = _page(self.tools, params)
        return types.ListToolsResult(tools=tools, next_cursor=cursor)

    async def _list_resources(self, ctx, params):
        resources, cursor = _page([types.Resource(uri=uri, name="Note") for uri in self.notes], params)
        return types.ListResourcesResult(resources=resources, next_cursor=cursor)

    async def _list_templates(self, ctx, params):
        template = types.ResourceTemplate(uri_template="note://{number}", name="Any note")
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def _read(self, ctx, params):
        if params.uri not in self.notes:
            raise MCPError(-32602, "No such note")
        contents = types.TextResourceContents(uri=params.uri, text=self.notes[params.uri])
        return types.ReadResourceResult(contents=[contents])

    async def _subscribe(self, ctx, params):
        self._subscribed.add(params.uri)
        return types.EmptyResult()


def _page(items, params):
    start = int((params and params.cursor) or 0)
    return items[start : start + PAGE], str(start + PAGE) if items[start + PAGE :] else None


class HttpPort(Port):
    """Serves on loopback, from a thread. `intercept(message)` may return a response to send in the server's place."""

    def __init__(self, version, tokens=None, json_response=False, **options):
        super().__init__(version, **options)
        self.tokens, self.intercept, self.requests = tokens, None, []
        self._json_response, self.port, self._thread = json_response, 0, None
        self.start()
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def start(self):
        listening = socket.create_server(("127.0.0.1", self.port))
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listening.getsockname()[1]
        self._app = self.server.streamable_http_app(json_response=self._json_response)
        config = uvicorn.Config(self._guarded, interface="asgi3", log_config=None, timeout_graceful_shutdown=0)
        self._uvicorn, self._loop = uvicorn.Server(config), asyncio.new_event_loop()

        def serve():
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._uvicorn.serve([listening]))

        self._thread = threading.Thread(target=serve, daemon=True)
        self._thread.start()

    def stop(self):
        """Drops its connections, as a process that dies does."""

        def drop():
            self._uvicorn.should_exit = True
            for listener in getattr(self._uvicorn, "servers", ()):
                listener.close()
            for connection in list(self._uvicorn.server_state.connections):
                connection.transport.abort()

        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(drop)
            self._thread.join()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _guarded(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        self.requests.append((scope["method"], headers))
        if self.tokens is not None and headers.get("authorization", "").removeprefix("Bearer ") not in self.tokens:
            return await Response(status_code=401)(scope, receive, send)
        if self.protocol == PREVIOUS and headers.get("mcp-protocol-version") == CURRENT:
            return await Response("Unsupported protocol version", 400)(scope, receive, send)
        if scope["method"] != "POST":
            return await self._app(scope, receive, send)
        received = [await receive()]
        while received[-1].get("more_body"):
            received.append(await receive())
        message = json.loads(b"".join(part.get("body", b"") for part in received))

        async def replay():
            return received.pop(0) if received else await receive()

        app = (self.intercept and self.intercept(message)) or self._app
        return await app(scope, replay, send)


async def serve_stdio(version):
    server = Port(version).server
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    print("Port 1.0 is ready", flush=True)
    async with stdio_server() as streams:
        if version == CURRENT:
            await server.run(*streams, options)
        else:
            await serve_loop(server, *streams, lifespan_state=None, init_options=options)


if __name__ == "__main__":
    anyio.run(serve_stdio, sys.argv[1])
