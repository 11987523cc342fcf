"""The console as a browser meets it: through plain HTTP, or in Chromium."""

import html
import re

import httpx2

from tests.support.server import KEY


class Visitor:
    """A browser with no scripts."""

    def __init__(self, corral, key=KEY):
        self.http = httpx2.Client(base_url=corral.url, timeout=30, verify=False, trust_env=False)
        self.signed_in = self.http.post("/console/sign-in", data={"key": key})
        self.csrf = re.search(r'name="csrf" value="(.+?)"', self.get("/sessions").text)[1]

    def get(self, path, /, **query):
        return self.http.get(f"/console{path}", params=query)

    def read(self, path, /, **query):
        """A page's text."""
        response = self.get(path, **query)
        assert response.status_code == 200, response.text
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())

    def post(self, path, /, **fields):
        return self.http.post(f"/console{path}", data={"csrf": self.csrf, **fields})

    def submit(self, path, /, **fields):
        """Returns where the form leads, below /console."""
        response = self.post(path, **fields)
        assert response.status_code == 303, response.text
        return response.headers["location"].removeprefix("/console")
