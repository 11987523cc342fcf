import hashlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from corral.domain.messages import Media, Message, Text
from corral.domain.resources.agents import ModelConfig
from corral.models import ModelRequest, Models, ModelSettings

MODELS = ["scripted", "scripted-chat", "scripted-responses"]


def user(*parts):
    return Message("user", tuple(Text(part) if isinstance(part, str) else part for part in parts))


def assistant(*parts):
    return Message("assistant", user(*parts).parts)


def models_for(environ=None, own_address=None, **settings):
    return Models(ModelSettings.model_validate(settings), environ or {}, own_address=own_address)


@dataclass
class Watcher:
    deltas: list = field(default_factory=list)
    counts: list = field(default_factory=list)
    thoughts: int = 0

    def text(self, delta):
        self.deltas.append(delta)

    def thinking(self):
        self.thoughts += 1

    def usage(self, tokens):
        self.counts.append(tokens)


class Asker:
    """Stands where a brain does."""

    def __init__(self, models, model):
        self.models, self.model = models, model
        self.blobs, self.loads = {}, []

    def media(self, data, media_type="image/png", title=None):
        self.blobs[digest := hashlib.sha256(data).hexdigest()] = data
        return Media(media_type, digest, title)

    async def load(self, digest):
        self.loads.append(digest)
        if digest not in self.blobs:
            raise FileNotFoundError(digest)
        return self.blobs[digest]

    async def __call__(self, *messages, system="Be brief.", tools=(), options=None, **traits):
        self.seen = Watcher()
        profile = (await self.models.profile(self.model)).model_copy(update=traits)
        config = ModelConfig(id=self.model, **(options or {}))
        request = ModelRequest(config, profile, system, tools, messages or [user("Hello")], self.load, "thread")
        return await self.models.ask(request, self.seen)


class Peer(ThreadingHTTPServer):
    """Answers each path as `routes` says: a list is a stream of frames, and a pair is a status and a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _PeerHandler)
        self.url, self.routes, self.seen = f"http://127.0.0.1:{self.server_port}", {}, []
        self.hang_ups, self.reply_headers = 0, {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _PeerHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        self.server.request_headers = self.headers
        self.server.seen.append(path := self.path.partition("?")[0])
        if self.server.hang_ups:
            self.server.hang_ups -= 1
            return
        match self.server.routes.get(path, (404, {"error": "not found"})):
            case list(frames):
                lines = (frame if isinstance(frame, str) else json.dumps(frame) for frame in frames)
                status, kind, body = 200, "text/event-stream", "".join(f"data: {line}\n\n" for line in lines)
            case (status, str(body)):
                kind = "text/html"
            case (status, value):
                kind, body = "application/json", json.dumps(value)
        self.send_response(status)
        for name, value in {"content-type": kind, **self.server.reply_headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_HEAD = do_GET

    def log_message(self, *args):
        pass


def picture(size=(8, 8), color="red", kind="PNG", mode="RGB", **options):
    Image.new(mode, size, color).save(data := BytesIO(), kind, **options)
    return data.getvalue()


def pdf(*pages, password=None):
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in pages:
        page = writer.add_blank_page(200, 200)
        fonts = DictionaryObject({NameObject("/F1"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content = DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(data := BytesIO())
    return data.getvalue()
