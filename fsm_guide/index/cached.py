"""Indexes in a store. The tables that they share are entries of their own, named by digest."""

import functools
import hashlib
import unicodedata
from pathlib import Path

from fsm_guide.errors import IndexFileError
from fsm_guide.index import file
from fsm_guide.index.store import Store
from fsm_guide.vocabulary.vocabulary import Vocabulary

_COMPILER = ("automaton", "constraints", "grammar", "masks", "runtime", "schema", "text")


@functools.cache
def compiler_version() -> str:
    """Return a digest of all that can change what a constraint compiles to."""
    root = Path(__file__).parent.parent
    digest = hashlib.sha256(f"{file.FORMAT_VERSION} {unicodedata.unidata_version}".encode())
    paths = [path for package in _COMPILER for path in (root / package).rglob("*.py")]
    for path in sorted([*paths, root / "compiler.py", root / "vocabulary" / "tables.py"]):
        digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()


def key_of(source: str, vocabulary: Vocabulary) -> str:
    text = f"{compiler_version()} {vocabulary.fingerprint} {source}"
    return "index-" + hashlib.sha256(text.encode()).hexdigest()


def fetch(store: Store, source: str, vocabulary: Vocabulary) -> file.Contents | None:
    """Return the stored index of a constraint. One that cannot be used counts as missing."""
    data = store.get(key_of(source, vocabulary))
    if data is None:
        return None
    try:
        contents = file.decode(data, vocabulary, "", lambda digest: store.get(f"shared-{digest}"))
    except IndexFileError:
        return None
    return contents if contents.source == source else None


def keep(store: Store, contents: file.Contents, vocabulary: Vocabulary) -> None:
    for pool in contents.program.shared:
        key, data = f"shared-{pool.digest}", file.pool_bytes(pool.words)
        if store.get(key) != data:
            store.put(key, data)
    store.put(
        key_of(contents.source, vocabulary), file.encode(contents, vocabulary, embed_shared=False)
    )
