"""The user's cache folder, for what is slow to make and harmless to lose."""

import hashlib
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from core.files import write_atomically

DIGEST_SIZE = hashlib.sha256().digest_size
# The second is for a user without a home folder, as in some containers.
UNUSABLE = (OSError, RuntimeError)


def entry(key: str) -> Path:
    return user_cache_path("stylepress") / hashlib.sha256(key.encode()).hexdigest()[:32]


def recall(key: str) -> bytes | None:
    """What was kept under `key`, if it is still whole."""
    with suppress(*UNUSABLE):
        stored = entry(key).read_bytes()
        digest, data = stored[:DIGEST_SIZE], stored[DIGEST_SIZE:]
        if hashlib.sha256(data).digest() == digest:
            return data
    return None


def keep(key: str, data: bytes) -> None:
    """A read-only home or a full disk costs time and nothing else."""
    with suppress(*UNUSABLE):
        write_atomically(entry(key), hashlib.sha256(data).digest() + data)
