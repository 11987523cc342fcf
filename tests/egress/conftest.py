"""The proxy with no sandbox around it: tests speak to its socket as the guest's bridge does."""

import http.client
import socket
import ssl
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from structlog.testing import capture_logs

from corral.egress import Grant
from corral.egress.policy import Policy
from corral.egress.proxy import Proxy
from corral.net import Network, Unreachable
from corral.net.settings import Egress
from tests.support.sites import API, Site, egress_settings


class Rig:
    def __init__(self, portal, stack, folder):
        self.folder, self._portal, self._stack = folder, portal, stack
        self.sockets = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.decisions, self.lookups, self.grant = [], [], Grant()

    def serve(self, grant, **settings):
        async def lookup(host):
            self.lookups.append(host)
            raise Unreachable(f"The name {host} does not resolve")

        async def read():
            if isinstance(self.grant, Exception):
                raise self.grant
            return self.grant

        network = Network(Egress(**egress_settings(self.folder) | settings), {"LOGIN": "me:pw"}, lookup)
        self.grant, self.policy = grant, Policy(network, read, self.decisions.append)
        self.proxy = Proxy(network, self.folder / "egress")
        gateway = self._portal.call(self.proxy.open, self.sockets, self.policy)
        self._stack.callback(self._portal.call, gateway.close)
        self.context = ssl.create_default_context(cafile=self.folder / "egress/public/extra.pem")
        self.context.verify_flags |= ssl.VERIFY_X509_STRICT

    def change(self, grant):
        self.grant = grant
        self.policy.expire()

    def site(self, *arguments, **options):
        return self._stack.enter_context(Site(*arguments, **options))

    def link(self):
        link = self._stack.enter_context(socket.socket(socket.AF_UNIX))
        link.settimeout(30)
        link.connect(str(self.sockets / "proxy.sock"))
        return link

    def raw(self, request):
        """The status line of the answer, and the connection."""
        (link := self.link()).sendall(request.encode("latin-1"))
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := link.recv(1)):
            head += byte
        return head.decode().partition("\r\n")[0], link

    def ask_for(self, host, port):
        return self.raw(f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n")

    def tunnel(self, port, host=API, *, tls=True, name=None):
        status, link = self.ask_for(host, port)
        assert " 200 " in status
        return self._stack.enter_context(self.context.wrap_socket(link, server_hostname=name or host)) if tls else link

    def connection(self, site, host=API):
        connection = http.client.HTTPConnection(host, site.port)
        connection.sock, connection.auto_open = self.tunnel(site.port, host) if site.context else self.link(), False
        return connection

    def request(self, site, path="/", body=None, host=API, method=None, **headers):
        connection = self.connection(site, host)
        target = path if site.context else site.url(host) + path
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method or ("GET" if body is None else "POST"), target, body, headers)
        return connection.getresponse()


@pytest.fixture(scope="session")
def proxy_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("proxy")


@pytest.fixture
def rig(proxy_folder, caplog):
    with capture_logs() as logs, start_blocking_portal(backend_options={"use_uvloop": True}) as portal:
        with ExitStack() as stack:
            yield Rig(portal, stack, proxy_folder)
        assert not logs and not [record for record in caplog.get_records("call") if record.name == "asyncio"]
