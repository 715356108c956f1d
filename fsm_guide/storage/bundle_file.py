"""The bundle file format, which cache/README.md describes."""

import contextlib
import hashlib
import json
import os
import struct
import threading
import weakref
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

from fsm_guide._util.paths import file_errors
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


class OpenFile:
    """A file whose slices are read on demand, into private copies. Safe for threads and forks.

    It is not memory-mapped: if a mapped file is overwritten, the tables change under the guides
    that use them, and if it is cut short, the process is killed.
    """

    def __init__(self, path: str) -> None:
        with open(path, "rb", buffering=0) as stream:
            self._descriptor = os.dup(stream.fileno())
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._path, self._lock = path, threading.Lock()
        self._size, self._modified = self._status()

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._size)
        data = b""
        with file_errors("read", self._path):
            while start + len(data) < stop and (more := self._read(start + len(data), stop)):
                data += more
        return data

    def _read(self, start: int, stop: int) -> bytes:
        if hasattr(os, "pread"):  # It leaves alone the position, which forked processes share.
            return os.pread(self._descriptor, min(stop - start, 2**30), start)
        with self._lock:  # Windows, where nothing forks.
            os.lseek(self._descriptor, start, os.SEEK_SET)
            return os.read(self._descriptor, min(stop - start, 2**30))

    def _status(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    @property
    def has_changed(self) -> bool:
        with contextlib.suppress(OSError):
            return self._status() != (self._size, self._modified)
        return True


class BundleFile:
    """A bundle's catalogue, and the bytes that it lists. `label` names the file in errors.

    Every part is checked against the catalogue as it is read, so the file may change meanwhile.
    """

    def __init__(self, data: bytes | OpenFile, label: str) -> None:
        self.label, self.data = label, data
        self._view = memoryview(data) if isinstance(data, bytes) else data
        preamble = memoryview(self._view[: _PREAMBLE.size])
        index_file.check_start(preamble, index_file.BUNDLE_MAGIC, _PREAMBLE.size, label)
        self.is_older = index_file.is_older(preamble)
        _, _, checksum, size = _PREAMBLE.unpack(preamble)
        end = _PREAMBLE.size + size
        if end > len(data) or zlib.crc32(text := self._view[_PREAMBLE.size : end]) != checksum:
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
            self._shared, end = _spans(fields["shared"], end)
            self._indexes, end = _spans(fields["indexes"], end)
            listed = [_typed(key, str) for key in fields.get("mask_keys", ())]  # Since version 3.
            self.mask_keys = dict(zip(self._indexes, listed, strict=False))
            if set(self.keys.values()) != self._indexes.keys() ^ self.refusals.keys():
                raise ValueError
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise index_file.damaged(label, "its catalogue is unreadable") from None
        if end != len(data):
            raise index_file.damaged(label, "it is shorter or longer than its catalogue says")

    def __contains__(self, key: str) -> bool:
        return key in self._indexes

    def read(self, key: str, vocabulary: Vocabulary) -> index_file.Contents:
        """Check and open one index of the current format version."""
        with self._reading():
            contents = index_file.decode(self.member(key), vocabulary, self.label, self._pool)
            self._check_key(key, contents.source)
        return contents

    def member(self, key: str) -> index_file.Buffer:
        """Return one index as a file without its shared tables. It is not checked."""
        return self._view[self._indexes[key]]

    def source(self, key: str) -> str:
        """Return the source of one index, without reading its tables."""
        span = self._indexes[key]
        with self._reading():
            try:
                at = span.start + index_file.PREAMBLE_SIZE
                end = span.start + index_file.header_end(self._view[span.start : at])
                size = json.loads(bytes(self._view[at : min(end, span.stop)]))["sections"][-1]
                source = str(self._view[max(span.stop - size, at) : span.stop], "ascii")
            except (ValueError, TypeError, LookupError, RecursionError, struct.error):
                raise index_file.damaged(self.label, "an index is unreadable") from None
            self._check_key(key, source)
        return source

    def verify(self, vocabulary: Vocabulary) -> None:
        """Raise `IndexFileError` if any part that this release uses is damaged."""
        for digest, span in () if self.is_older else self._shared.items():
            if hashlib.sha256(self._view[span]).hexdigest() != digest:
                raise index_file.damaged(self.label, "a shared table is altered")
        for key in self._indexes:
            self.source(key) if self.is_older else self.read(key, vocabulary)

    def _pool(self, digest: str) -> index_file.Buffer | None:
        return self._view[self._shared[digest]] if digest in self._shared else None

    def _check_key(self, key: str, source: str) -> None:
        if key_of(source) != key:
            raise index_file.damaged(self.label, "an index is filed under another's constraint")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except IndexFileError:
            if isinstance(self.data, bytes) or not self.data.has_changed:
                raise
            problem = "was overwritten while it was open. Open it again."
            raise IndexFileError(f"{self.label} {problem}") from None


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
    """Writes the same bundle in whatever order indexes are added. They wait in `spool`."""

    def __init__(self, vocabulary: Vocabulary, spool: IO[bytes]) -> None:
        self._vocabulary, self._spool = vocabulary, spool
        self._spooled: dict[str, tuple[int, int]] = {}  # By key: an offset and a size.
        self._shared: dict[str, bytes] = {}
        self.refusals: dict[str, Refusal] = {}
        self.mask_keys: dict[str, str] = {}  # By key. The caller gives one for each index.

    def add(self, key: str, outcome: index_file.Contents | Refusal) -> None:
        if isinstance(outcome, Refusal):
            self.refusals[key] = outcome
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
            "refusals": dict(sorted(self.refusals.items())),
            "shared": {digest: len(data) for digest, data in shared},
            "indexes": {key: size for key, (_, size) in spooled},
            "mask_keys": [self.mask_keys[key] for key, _ in spooled],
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
