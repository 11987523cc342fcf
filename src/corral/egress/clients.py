"""What makes the programs in a sandbox use the proxy and trust it, with no flags. Each has its own convention."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from corral.blobs import durable
from corral.egress.grant import Grant
from corral.net import trust

PORT = 3128
SOCKET = "/run/egress/proxy.sock"
FILES = "/etc/egress"

_OWN_HOSTS = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox")
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO CARGO_HTTP_CAINFO AWS_CA_BUNDLE "
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH HTTPLIB2_CA_CERTS DENO_CERT"
)


def environment(grant: Grant) -> dict[str, str]:
    # A grant that names localhost means the server's, where a mirror may run. Otherwise it is the sandbox's own.
    direct = [host for host in _OWN_HOSTS if not grant.lists(host)]
    proxies = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{PORT}") | {"no_proxy": ",".join(direct)}
    java = {
        **{f"{scheme}.proxyHost": "127.0.0.1" for scheme in ("http", "https")},
        **{f"{scheme}.proxyPort": PORT for scheme in ("http", "https")},
        "http.nonProxyHosts": "|".join(direct),
        "javax.net.ssl.trustStore": f"{FILES}/java.p12",
        "aether.connector.http.useSystemProperties": "true",  # Maven 3.9 ignores the others without it.
    }
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **dict.fromkeys(_BUNDLE_VARIABLES.split(), f"{FILES}/bundle.pem"),
        "SYSTEM_WGETRC": f"{FILES}/wgetrc",
        "NODE_EXTRA_CA_CERTS": f"{FILES}/extra.pem",
        "NODE_OPTIONS": f"--require {FILES}/node_fetch.cjs",
        "JAVA_TOOL_OPTIONS": " ".join(f"-D{name}={value}" for name, value in java.items()),
        **grant.environment(),
    }


def write_files(folder: Path, authority: str, trusted_ca: Sequence[Path]) -> None:
    """Fills the folder that every sandbox sees as `FILES`. Tunnelled hosts show their own certificates."""
    everyone = [authority, *trust.roots(trusted_ca)]
    extra = [authority, *(certificate for path in trusted_ca for certificate in trust.certificates_in(path))]
    files = {
        "bundle.pem": "\n".join([*everyone, ""]).encode(),
        "extra.pem": "\n".join([*extra, ""]).encode(),
        "java.p12": _java_store(everyone),
        "wgetrc": f"ca_certificate = {FILES}/bundle.pem\n".encode(),
        "node_fetch.cjs": Path(__file__).with_name("node_fetch.cjs").read_bytes(),
    }
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    for name, content in files.items():
        if not (folder / name).exists() or (folder / name).read_bytes() != content:
            durable.write(folder / name, content, mode=0o644)


def _java_store(certificates: Sequence[str]) -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

    entries = []
    for index, pem in enumerate(certificates):
        # Some old roots break today's rules, such as that serial numbers are positive.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            entries.append(pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(pem.encode()), b"%d" % index))
    return pkcs12.serialize_java_truststore(entries, NoEncryption())
