"""The bundle file format, which cache/README.md describes."""

import hashlib
import json
import mmap
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

from fsm_guide.errors import IndexFileError
from fsm_guide.storage import index_file
from fsm_guide.vocabulary.vocabulary import Vocabulary

_PREAMBLE = struct.Struct("<8sIIQ")  # Magic, version, the catalogue's CRC-32 and its length.
_ALIGNMENT = 8


class Refusal(NamedTuple):
    """Why a constraint has no index."""

    message: str
    is_final: bool  # False if another try could end otherwise.


def key_of(source: str) -> str:
    """Return what a constraint's source is filed under. No release may change it."""
    return hashlib.sha256(source.encode()).hexdigest()


class BundleFile:
    """A bundle's catalogue, and the bytes that it lists. `label` names the file in errors."""

    def __init__(self, data: bytes | mmap.mmap, label: str) -> None:
        self.label, self.data = label, data
        view = memoryview(data)
        index_file.check_start(view, index_file.BUNDLE_MAGIC, _PREAMBLE.size, label)
        _, _, checksum, size = _PREAMBLE.unpack_from(view)
        text, self._body = view[_PREAMBLE.size :][:size], view[_PREAMBLE.size :][size:]
        if len(text) != size or zlib.crc32(text) != checksum:
            raise index_file.damaged(label, "the checksum of its catalogue does not match")
        try:
            fields = json.loads(bytes(text))
            self.fingerprint: str = _typed(fields["vocabulary"], str)
            self.n_tokens: int = _typed(fields["n_tokens"], int)
            self.compiler: str = _typed(fields["compiler"], str)
            self.limits: dict[str, float] = _typed(fields["limits"], dict)
            self.keys = {name: _typed(key, str) for name, key in fields["names"].items()}
            self.refusals = {
                key: Refusal(_typed(message, str), _typed(is_final, bool))
                for key, (message, is_final) in fields["refusals"].items()
            }
            self._shared, end = _spans(fields["shared"], 0)
            self._indexes, end = _spans(fields["indexes"], end)
            if set(self.keys.values()) != self._indexes.keys() ^ self.refusals.keys():
                raise ValueError
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise index_file.damaged(label, "its catalogue is unreadable") from None
        if end != len(self._body):
            raise index_file.damaged(label, "it is shorter or longer than its catalogue says")

    def read(self, key: str, vocabulary: Vocabulary) -> index_file.Contents | None:
        """Check and open one index, whose tables stay where they are in the file."""
        if key not in self._indexes:
            return None
        contents = index_file.decode(self.member(key), vocabulary, self.label, self._shared_pool)
        if key_of(contents.source) != key:
            raise index_file.damaged(self.label, "an index is filed under another's constraint")
        return contents

    def member(self, key: str) -> memoryview:
        """Return one index as a file without its shared tables."""
        self._check_size()
        return self._body[self._indexes[key]]

    def verify(self, vocabulary: Vocabulary) -> None:
        """Raise `IndexFileError` if any part is damaged."""
        for digest, span in self._shared.items():
            if hashlib.sha256(self._body[span]).hexdigest() != digest:
                raise index_file.damaged(self.label, "a shared table is altered")
        for key in self._indexes:
            self.read(key, vocabulary)

    def _shared_pool(self, digest: str) -> memoryview | None:
        return self._body[self._shared[digest]] if digest in self._shared else None

    def _check_size(self) -> None:
        """Touching a mapped page that the file no longer has would end the process."""
        try:
            if not isinstance(self.data, mmap.mmap) or self.data.size() == len(self.data):
                return
        except OSError:
            pass
        raise IndexFileError(f"{self.label} was overwritten while it was open. Open it again.")


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError
    return value


def _spans(sizes: dict[str, int], at: int) -> tuple[dict[str, slice], int]:
    """Return where parts of these sizes lie when the first is `at`, and where they end."""
    spans = {}
    for key, size in sizes.items():
        if _typed(size, int) < 0:
            raise ValueError
        spans[key] = slice(at, at + size)
        at += size + len(_padding(size))
    return spans, at


def _padding(size: int) -> bytes:
    return b" " * (-size % _ALIGNMENT)


class BundleWriter:
    """Takes outcomes in any order, keeps them in `spool`, and gives them back in one order."""

    def __init__(self, vocabulary: Vocabulary, spool: IO[bytes]) -> None:
        self._vocabulary, self._spool = vocabulary, spool
        self._spooled: dict[str, tuple[int, int]] = {}  # By key: an offset and a size.
        self._shared: dict[str, bytes] = {}
        self._refusals: dict[str, Refusal] = {}

    def add(self, key: str, outcome: index_file.Contents | Refusal) -> None:
        if isinstance(outcome, Refusal):
            self._refusals[key] = outcome
            return
        for pool in outcome.program.shared:
            if pool.digest not in self._shared:
                self._shared[pool.digest] = index_file.pool_bytes(pool.words)
        data = index_file.encode(outcome, embed_shared=False)
        self._spooled[key] = self._spool.tell(), len(data)
        self._spool.write(data)

    def chunks(
        self, keys: Mapping[str, str], compiler: str, limits: Mapping[str, float]
    ) -> Iterator[bytes]:
        """Yield the file. `keys` gives each name the key of an outcome that was added."""
        shared, spooled = sorted(self._shared.items()), sorted(self._spooled.items())
        fields = {
            "vocabulary": self._vocabulary.fingerprint,
            "n_tokens": len(self._vocabulary),
            "compiler": compiler,
            "limits": dict(limits),
            "names": {name: keys[name] for name in sorted(keys, key=_numbers_in_order)},
            "refusals": dict(sorted(self._refusals.items())),
            "shared": {digest: len(data) for digest, data in shared},
            "indexes": {key: size for key, (_, size) in spooled},
        }
        text = json.dumps(fields, separators=(",", ":")).encode()
        text += _padding(len(text))
        yield _PREAMBLE.pack(
            index_file.BUNDLE_MAGIC, index_file.FORMAT_VERSION, zlib.crc32(text), len(text)
        )
        yield text
        for _, data in shared:
            yield data + _padding(len(data))
        for _, (offset, size) in spooled:
            self._spool.seek(offset)
            yield self._spool.read(size) + _padding(size)


def _numbers_in_order(name: str) -> tuple[str, str]:
    return name.zfill(20) if name.isdecimal() else name, name
