"""Encrypts data at rest with AES-GCM, and makes keyed digests with HMAC."""

import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from . import SecurityError

_NONCE_BYTES = 12


class Vault:
    """An encryption key and an HMAC key, which are derived from one secret and differ for each purpose."""

    def __init__(self, secret: bytes, purpose: str) -> None:
        self._cipher = AESGCM(hmac.digest(secret, f"{purpose} 1".encode(), "sha256"))
        self._hmac_key = hmac.digest(secret, f"{purpose} 2".encode(), "sha256")

    def seal(self, data: bytes, context: str) -> tuple[bytes, bytes]:
        """Encrypt data, and return the nonce and the ciphertext, which are to be stored one after the other.

        `context` is the associated data. Decryption needs the same, so records cannot be swapped.
        """
        nonce = os.urandom(_NONCE_BYTES)
        return nonce, self._cipher.encrypt(nonce, data, context.encode())

    def open(self, sealed: bytes, context: str) -> bytes:
        """Authenticate and decrypt a nonce and ciphertext from `seal`."""
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], memoryview(sealed)[_NONCE_BYTES:], context.encode())
        except (InvalidTag, ValueError):
            raise SecurityError(f"{context} is damaged, or was encrypted under another key") from None

    def digest(self, text: str) -> bytes:
        """Return the HMAC-SHA256 of the text."""
        return hmac.digest(self._hmac_key, text.encode(errors="surrogateescape"), "sha256")

    @property
    def fingerprint(self) -> str:
        """A short public value that tells whether a store was made under this key."""
        return self.digest("")[:8].hex()
