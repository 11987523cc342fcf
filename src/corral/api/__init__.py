"""The HTTP API. A route parses its request, calls an operation and renders the answer."""
