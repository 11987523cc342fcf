"""The rules for which addresses Corral connects to on behalf of users and models, and the clients that obey them."""

from corral.net.errors import Denied, Unreachable
from corral.net.network import Network

__all__ = ["Denied", "Network", "Unreachable"]
