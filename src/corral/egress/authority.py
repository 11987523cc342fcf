"""The certificate authority that lets the proxy stand in for a bound host. Only this server's sandboxes trust it."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from corral.blobs import durable
from corral.domain.errors import Misconfigured
from corral.net.addresses import literal

_OWN_LIFE, _HOST_LIFE = timedelta(days=20 * 365), timedelta(days=30)
_USAGES = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
_SIGNING_ONLY = dict.fromkeys((*_USAGES, "encipher_only", "decipher_only"), False) | {"digital_signature": True}


class Authority:
    """Its methods block. It is kept in a file, because a sandbox that outlives the server still trusts it."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            durable.write(path, _new_authority(), mode=0o600)
        try:
            key = load_pem_private_key(path.read_bytes(), None)
            self._certificate = x509.load_pem_x509_certificate(path.read_bytes())
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise Misconfigured(f"{path} is damaged. Delete it, and the server makes a new one.")
        self._key, self._folder = key, path.parent
        self.pem = self._certificate.public_bytes(Encoding.PEM).decode()

    def context_for(self, host: str) -> ssl.SSLContext:
        key, address = ec.generate_private_key(ec.SECP256R1()), literal(host)
        names = x509.SubjectAlternativeName([x509.IPAddress(address) if address else x509.DNSName(host)])
        certificate = (
            _draft(_named("Corral egress proxy"), key, self._key, _HOST_LIFE, is_authority=False)
            .issuer_name(self._certificate.subject)
            .add_extension(names, critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0
        with tempfile.NamedTemporaryFile(dir=self._folder, buffering=0) as file:  # `ssl` loads keys only from files.
            file.write(_with_key(certificate, key))
            context.load_cert_chain(file.name)
        return context


def _new_authority() -> bytes:
    key, name = ec.generate_private_key(ec.SECP256R1()), _named("Corral sandbox authority")
    draft = _draft(name, key, key, _OWN_LIFE, is_authority=True)
    return _with_key(draft.issuer_name(name).sign(key, hashes.SHA256()), key)


def _draft(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    life: timedelta,
    *,
    is_authority: bool,
) -> x509.CertificateBuilder:
    """Strict clients, Python 3.13 among them, insist on the key usage and on both key identifiers."""
    now = datetime.now(UTC)
    usage = x509.KeyUsage(key_cert_sign=is_authority, crl_sign=is_authority, **_SIGNING_ONLY)
    return (
        x509.CertificateBuilder(subject_name=subject, public_key=key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + life)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _with_key(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> bytes:
    return certificate.public_bytes(Encoding.PEM) + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
