"""A person's directory: into sessions as a copy, brought up to date later, and its changes handed back."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.directories.routes import of_sessions, uploads
from corral.operations.directories import expiry_job


def feature(core: Core) -> Feature:
    return Feature(routes=[uploads, of_sessions], jobs=[expiry_job(core.store)])
