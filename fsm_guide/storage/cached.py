"""Indexes in a store. The tables that they share are entries of their own, named by digest."""

import functools
import hashlib
import unicodedata

from fsm_guide._util.sources import digest_of, sources_of
from fsm_guide.errors import IndexFileError
from fsm_guide.limits import DEFAULT_LIMITS, Limits, mask_effort
from fsm_guide.storage import index_file
from fsm_guide.storage.store import Store
from fsm_guide.tables.program import SharedPool
from fsm_guide.vocabulary.vocabulary import Vocabulary

_INDEX, MASKS, SHARED = "index-", "preset-", "shared-"  # How keys start.
CHECKSUM_SIZE = 32


@functools.cache
def compiler_version() -> str:
    """Return a digest of all that can change what a constraint compiles to.

    It covers every file of the package, so that no move or new file can leave it behind.
    """
    return digest_of(sources_of("fsm_guide"), unicodedata.unidata_version)


def key_of(source: str, vocabulary: Vocabulary, kind: str = _INDEX) -> str:
    """Return the key of what this compiler makes of `source`, for one vocabulary."""
    digest = hashlib.sha256(f"{vocabulary.fingerprint} {source}".encode()).hexdigest()
    return f"{kind}{compiler_version()}-{digest}"


def _lazy_key(key: str, limits: Limits | None) -> str:
    """An index with lazy states is found only under the limits that left them lazy."""
    effort = f"{mask_effort(limits)} {(limits or DEFAULT_LIMITS).max_memory}"
    return key[:-16] + hashlib.sha256(effort.encode()).hexdigest()[:16]


def fetch(
    store: Store, source: str, vocabulary: Vocabulary, limits: Limits | None
) -> index_file.Contents | None:
    """Return the stored index of a constraint. One that cannot be used counts as missing."""
    key = key_of(source, vocabulary)
    if (data := store.get(key)) is None and (data := store.get(_lazy_key(key, limits))) is None:
        return None

    def fetch_shared(digest: str) -> bytes:
        if (pool := store.get(SHARED + digest)) is None:
            raise _Evicted
        return pool

    try:
        contents = index_file.decode(data, vocabulary, "an entry", fetch_shared)
        if contents.source == source:
            return contents
    except _Evicted:
        return None
    except IndexFileError:
        pass
    store.warn("an entry was damaged")
    return None


class _Evicted(Exception):
    """A shared table has had to make room. The next `keep` puts it back."""


def keep(store: Store, contents: index_file.Contents, limits: Limits | None) -> None:
    """Store an index, and any shared table of its that is not there yet."""
    for pool in contents.program.shared:
        keep_shared(store, pool)
    data = index_file.encode(contents, embed_shared=False)
    key = key_of(contents.source, contents.program.vocabulary)
    store.put(_lazy_key(key, limits) if contents.n_lazy_states else key, data)


def keep_shared(store: Store, pool: SharedPool) -> None:
    """Store a shared table, unless it is there and intact."""
    key, data = SHARED + pool.digest, index_file.pool_bytes(pool.words)
    if store.get(key) != data:
        store.put(key, data)


def sealed(key: str, body: bytes) -> bytes:
    """Return the entry of a module's shared masks: its body, and then a checksum."""
    return body + hashlib.sha256(key.encode() + body).digest()


def count(store: Store) -> tuple[int, int]:
    """Return the number of indexes, and how many of them another compiler made."""
    keys = [key for key in store.keys() if key.startswith(_INDEX)]  # noqa: SIM118
    return len(keys), sum(map(_is_stale, keys))


def prune(store: Store, max_bytes: int) -> int:
    """Drop other compilers' indexes, then the oldest entries. Return how many entries went."""
    keys = store.keys()
    for key in filter(_is_stale, keys):
        store.discard(key)
    store.shrink(max_bytes)
    return len(keys) - len(store.keys())


def remove_damaged(store: Store) -> tuple[int, int]:
    """Return how many of this compiler's entries there were, and how many failed their checks."""
    keys = store.keys()
    checked = [key for key in keys if not _is_stale(key)]
    damaged = [key for key in checked if not _is_intact(key, store.get(key))]
    for key in damaged:
        store.discard(key)
    return len(checked), len(damaged)


def _is_stale(key: str) -> bool:
    return key.startswith((_INDEX, MASKS)) and compiler_version() not in key


def _is_intact(key: str, data: bytes | None) -> bool:
    if data is None:  # It has gone since.
        return True
    if key.startswith(MASKS):
        return data == sealed(key, data[:-CHECKSUM_SIZE])
    if key.startswith(SHARED):
        return key == SHARED + hashlib.sha256(data).hexdigest()
    try:
        index_file.split(data, key)
    except IndexFileError:
        return False
    return True
