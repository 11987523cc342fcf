"""Authenticated encryption under the server's sealing key."""

import base64
import hashlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from corral.blobs import durable
from corral.domain.errors import Misconfigured
from corral.store import Tx, secrets

VARIABLE = "CORRAL_SEALING_KEY"
FILE = "sealing.key"

_KEY_BYTES, _ID_BYTES, _NONCE_BYTES = 32, 4, 12


class Sealer:
    """The first key seals. All of them open, so that a key can be replaced."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self._ciphers = {hashlib.sha256(key).digest()[:_ID_BYTES]: AESGCM(key) for key in keys}

    @classmethod
    def load(cls, data: Path, environ: Mapping[str, str]) -> Self:
        if text := environ.get(VARIABLE):
            return cls(keys_in(text, VARIABLE))
        if not (path := data / FILE).exists():
            _create(path)
        return cls(keys_from(path))

    def seal(self, plain: bytes, purpose: str) -> bytes:
        """The result opens only for the same `purpose`, so it is of no use when copied to another row."""
        key_id, cipher = next(iter(self._ciphers.items()))
        nonce = os.urandom(_NONCE_BYTES)
        return key_id + nonce + cipher.encrypt(nonce, plain, purpose.encode())

    def open(self, sealed: bytes, purpose: str) -> bytes:
        key_id, nonce = sealed[:_ID_BYTES], sealed[_ID_BYTES : _ID_BYTES + _NONCE_BYTES]
        try:
            return self._ciphers[key_id].decrypt(nonce, sealed[_ID_BYTES + _NONCE_BYTES :], purpose.encode())
        except (KeyError, ValueError, InvalidTag):
            raise Misconfigured("This data was sealed with a key that the server no longer has.") from None

    def opens(self, sealed: bytes, purpose: str) -> bool:
        try:
            self.open(sealed, purpose)
        except Misconfigured:
            return False
        return True

    def is_current(self, sealed: bytes) -> bool:
        return sealed[:_ID_BYTES] == next(iter(self._ciphers))

    def keep(self, tx: Tx, owner_id: str, plain: bytes) -> None:
        """The way to store a secret, since a rotation reseals it. `store.secrets.erase` removes it."""
        secrets.put(tx, owner_id, self.seal(plain, secrets.purpose(tx.workspace_id, owner_id)))

    def recall(self, tx: Tx, owner_id: str) -> bytes | None:
        sealed = secrets.get(tx, owner_id)
        return sealed and self.open(sealed, secrets.purpose(tx.workspace_id, owner_id))


def new_key() -> bytes:
    return os.urandom(_KEY_BYTES)


def keys_in(text: str, source: str) -> list[bytes]:
    with suppress(ValueError):
        keys = [base64.b64decode(word, validate=True) for word in text.replace(",", " ").split()]
        if keys and all(len(key) == _KEY_BYTES for key in keys):
            return keys
    raise Misconfigured(f"{source} must hold {_KEY_BYTES} bytes in base64, as `openssl rand -base64 32` prints.")


def keys_from(file: Path) -> list[bytes]:
    return keys_in(file.read_text("utf-8-sig", errors="replace"), str(file))


def written(keys: Sequence[bytes]) -> bytes:
    return b"".join(base64.b64encode(key) + b"\n" for key in keys)


def _create(path: Path) -> None:
    """Linking makes the file appear whole, and never over a key that another process has just made."""
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(written([new_key()]))
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)
    durable.sync(path.parent)
