"""Credentials for tests, and a token endpoint that accepts each refresh token once."""

import threading

from tests.support.pages import Page

SERVER = "https://mcp.example.test/mcp"


def variable(value="variable-secret", name="TOKEN", hosts=("api.example.test",), **more):
    networking = {"type": "limited", "allowed_hosts": list(hosts)}
    return {"type": "environment_variable", "secret_name": name, "secret_value": value, "networking": networking} | more


def bearer(token="bearer-secret", url=SERVER):
    return {"type": "static_bearer", "token": token, "mcp_server_url": url}


def oauth(endpoint="https://login.example.test/token", url=SERVER, client=None, **more):
    refresh = {"client_id": "the client", "refresh_token": "refresh-0", "token_endpoint": endpoint}
    refresh |= {"token_endpoint_auth": client or {"type": "none"}}
    return {"type": "mcp_oauth", "access_token": "access-0", "mcp_server_url": url, "refresh": refresh} | more


class Issuer:
    """While `gate` is clear, the first exchange hangs after it has spent its token."""

    def __init__(self, site, *, rotates=True):
        self.url, self.rotates = site.add("/token", self), rotates
        self.visits, self.issued, self.gate, self._lock = [], 0, threading.Event(), threading.Lock()
        self.gate.set()

    def __call__(self, visit):
        with self._lock:
            self.visits.append(visit)
            if visit.form["refresh_token"] != f"refresh-{self.issued if self.rotates else 0}":
                return Page({"error": "invalid_grant", "you_sent": visit.form}, status=400)
            self.issued = number = self.issued + 1
        if number == 1:
            assert self.gate.wait(60)
        tokens = {"access_token": f"access-{number}", "token_type": "Bearer", "expires_in": 3600}
        return Page(tokens | ({"refresh_token": f"refresh-{number}"} if self.rotates else {}))
