"""The masks that a vocabulary's indexes share, in a store, so that no later process computes them.

An entry holds the hexadecimal digest of a shared pool, and then the offset of each state's mask.
"""

from collections.abc import Hashable

import numpy as np

from fsm_guide.errors import IndexFileError
from fsm_guide.masks.shared import SharedMasks
from fsm_guide.storage import cached, index_file
from fsm_guide.storage.store import Store
from fsm_guide.tables.pools import MASK
from fsm_guide.vocabulary.vocabulary import Vocabulary

_DIGEST_SIZE = 64


class StoredMasks:
    """A `MaskCache` in a store. An entry that cannot be used counts as missing."""

    def __init__(self, store: Store, vocabulary: Vocabulary) -> None:
        self._store, self._vocabulary = store, vocabulary

    def fetch(self, key: Hashable) -> SharedMasks | None:
        name = cached.key_of(repr(key), self._vocabulary, cached.MASKS)
        data = self._store.get(name) or b""
        if data != cached.sealed(name, body := data[: -cached.CHECKSUM_SIZE]):
            return None
        try:
            masks = np.frombuffer(body[_DIGEST_SIZE:], "<i4").astype(np.int32)
            digest = body[:_DIGEST_SIZE].decode()
            pool = index_file.shared_pool(digest, self._shared, self._vocabulary, "an entry")
            if (
                pool.marks is not None
                and masks.min() >= 0
                and (pool.marks[masks] == MASK + 1).all()
            ):
                return SharedMasks(pool, masks)
        except (IndexFileError, IndexError, ValueError):
            pass
        return None

    def keep(self, key: Hashable, found: SharedMasks) -> None:
        name = cached.key_of(repr(key), self._vocabulary, cached.MASKS)
        body = found.pool.digest.encode() + index_file.pool_bytes(found.masks)
        cached.keep_shared(self._store, found.pool)
        self._store.put(name, cached.sealed(name, body))

    def _shared(self, digest: str) -> bytes | None:
        return self._store.get(cached.SHARED + digest)
