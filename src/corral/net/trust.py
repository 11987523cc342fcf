"""The certificate authorities that Corral and its sandboxes trust: the host's, and the operator's own."""

import re
import ssl
from collections.abc import Sequence
from pathlib import Path

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")
# A Python that was built elsewhere may not know where this system keeps its bundle.
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")


def certificates_in(path: Path) -> list[str]:
    """Only these are taken from a file, which may hold a private key as well."""
    return _CERTIFICATE.findall(path.read_text("latin-1"))


def roots(trusted_ca: Sequence[Path]) -> list[str]:
    bundles = [Path(name) for name in (ssl.get_default_verify_paths().cafile, *_BUNDLES) if name]
    system = [path for path in bundles if path.is_file()][:1]
    return [certificate for path in (*system, *trusted_ca) for certificate in certificates_in(path)]


def client_context(trusted_ca: Sequence[Path]) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata="\n".join(roots(trusted_ca)) or None)
    context.set_alpn_protocols(["http/1.1"])
    return context
