"""What `corral doctor` says of `web_search`. It sends the service no request."""

import os

from corral.features.web.settings import WebSettings
from corral.sandbox import Check


def diagnose(settings: WebSettings) -> Check:
    search, obstacle = settings.web_search, settings.search_obstacle(os.environ)
    if not search:
        remedy = "To offer it, add [web_search] to the config."
        return Check("search", None, f"web_search is not offered: {obstacle}", remedy)
    if obstacle:
        return Check("search", False, f"web_search is not offered: {obstacle}", "Set that variable.")
    return Check("search", True, f"{search.service} at {search.url.host}")
