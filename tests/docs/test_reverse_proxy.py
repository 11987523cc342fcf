"""The nginx configuration that docs/operations.md gives."""

import os
import shutil
import socket
import ssl
import subprocess
from contextlib import suppress

import anthropic
import httpx2
import pytest

from corral.testing import plan
from tests.docs.manual import blocks
from tests.support.postgres import free_port
from tests.support.server import bash, message, said, wait_for
from tests.support.sites import AUTHORITY


@pytest.fixture
def nginx(corral, tmp_path):
    """The page's configuration, with only its ports and its certificate's folder changed."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert program, "nginx is not installed: bin/test installs it"
    port, certificate = free_port(), AUTHORITY.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "fullchain.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "privkey.pem")
    (site,) = (block.text for block in blocks("nginx"))
    ours = {"listen 443": f"listen 127.0.0.1:{port}", "http://127.0.0.1:8420": corral.url, "/etc/corral": tmp_path}
    for theirs, changed in ours.items():
        assert theirs in site
        site = site.replace(theirs, str(changed))
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    surroundings = f"events {{}} http {{ access_log off; gzip on; gzip_types *; {scratch}\n{site} }}"
    (tmp_path / "nginx.conf").write_text(f"daemon off; master_process off; pid nginx.pid; {surroundings}")

    def is_up():
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([program, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for(is_up)
            yield f"https://127.0.0.1:{port}"
        finally:
            process.kill()


def test_nginx_passes_each_event_on_as_it_happens_and_takes_large_uploads(corral, nginx):
    AUTHORITY.configure_trust(trust := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    http = httpx2.Client(verify=trust, trust_env=False)
    with anthropic.Anthropic(base_url=nginx, api_key=corral.key, http_client=http, max_retries=0, timeout=30) as sdk:
        session, results = corral.session(), []
        steps = [bash(f"touch at{n}; until [ -e go{n} ]; do sleep 0.02; done; echo {n}") for n in range(3)]
        with sdk.beta.sessions.events.stream(session.id) as stream:
            sdk.beta.sessions.events.send(session.id, events=[message(plan(*steps))])
            for event in stream:
                # Each call ends only once its event has arrived here, so a proxy that held one back would stall.
                if event.type == "agent.tool_use":
                    (mark,) = wait_for(lambda: corral.written(f"at{len(results)}"))
                    mark.with_name(f"go{len(results)}").touch()
                elif event.type == "agent.tool_result":
                    results.append(said(event))
                elif event.type == "session.status_idle":
                    break
        assert results == ["0\n", "1\n", "2\n"]
        assert sdk.beta.files.upload(file=("large", bytes(3 << 20))).size_bytes == 3 << 20
