"""The index file format, which cache/README.md describes."""

import hashlib
import json
import os
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fsm_guide.errors import IndexFileError
from fsm_guide.native import Int32s
from fsm_guide.tables.program import Program, SharedPool
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary

# Of index files and bundles. It covers the layouts of code and pools, and constraints' sources.
# Of an older file only the sources are used; see `migration.py`.
FORMAT_VERSION = 3
MAGIC, BUNDLE_MAGIC = b"FSMGUIDE", b"FSMGBNDL"
_KINDS = {MAGIC: ("an index file", "Index.load"), BUNDLE_MAGIC: ("a bundle", "Bundle")}
_PREAMBLE = struct.Struct("<8sIII")  # Magic, version, CRC-32 of the rest, the header's length.
PREAMBLE_SIZE, _CHECKED_FROM = _PREAMBLE.size, 16

Buffer = bytes | memoryview


@dataclass(frozen=True, slots=True, eq=False)
class Contents:
    """Everything that a file stores of an index."""

    program: Program
    source: str  # As `source_of` gives it.
    n_states: int
    deferred: tuple[str, ...]
    narrowed: tuple[str, ...]
    ignored: tuple[str, ...] = ()  # Warnings of misspelt keywords, and rules that derive nothing.
    n_lazy_states: int = 0


def pool_bytes(words: Int32s) -> bytes:
    """Return a table as it is stored."""
    return words.astype("<i4", copy=False).tobytes()


def encode(contents: Contents, *, embed_shared: bool = True) -> bytes:
    """Return the file's bytes. Shared pools that are not embedded must be kept by digest."""
    program, vocabulary = contents.program, contents.program.vocabulary
    tables = [program.code, program.pool, *(pool.words for pool in program.shared if embed_shared)]
    sections = [*map(pool_bytes, tables), contents.source.encode()]
    fields = {
        "vocabulary": vocabulary.fingerprint,
        "n_tokens": len(vocabulary),
        "n_states": contents.n_states,
        "n_lazy_states": contents.n_lazy_states,
        "deferred": contents.deferred,
        "narrowed": contents.narrowed,
        "ignored": contents.ignored,
        "shared": [pool.digest for pool in program.shared],
        "sections": [len(section) for section in sections],
    }
    header = json.dumps(fields, separators=(",", ":")).encode()
    header += b" " * (-(_PREAMBLE.size + len(header)) % 8)
    body = b"".join([struct.pack("<I", len(header)), header, *sections])
    return _PREAMBLE.pack(MAGIC, FORMAT_VERSION, zlib.crc32(body), 0)[:_CHECKED_FROM] + body


def decode(
    data: Buffer,
    vocabulary: Vocabulary,
    name: str,
    fetch_shared: Callable[[str], Buffer | None] = lambda digest: None,
) -> Contents:
    """Check and open a file's bytes, which must not change afterwards. `name` is for errors."""
    fields, sections = split(data, name)
    check_fingerprint(fields["vocabulary"], fields["n_tokens"], vocabulary, name)
    if is_older(data):
        raise damaged(name, "its tables are those of an earlier release")
    embedded = dict(zip(fields["shared"], sections[2:-1], strict=False))
    fetch = embedded.get if embedded else fetch_shared
    shared = [shared_pool(digest, fetch, vocabulary, name) for digest in fields["shared"]]
    program = Program(_words(sections[0], name), _words(sections[1], name), shared, vocabulary)
    if not program.is_sound():
        raise damaged(name, "its tables do not fit together")
    return Contents(
        program,
        str(sections[-1], "ascii", "replace"),
        fields["n_states"],
        tuple(fields["deferred"]),
        tuple(fields["narrowed"]),
        tuple(fields["ignored"]),
        fields["n_lazy_states"],
    )


def magic_of(path: str) -> bytes | None:
    """Return the bytes that tell a file's kind; None if `path` is not a regular file."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as stream:
        return stream.read(len(MAGIC))


def is_older(data: Buffer) -> bool:
    """Return whether a file of either kind has an earlier format version."""
    return int.from_bytes(data[len(MAGIC) : len(MAGIC) + 4], "little") < FORMAT_VERSION


def source_in(data: Buffer, vocabulary: Vocabulary | None, name: str) -> str:
    """Return the source that a file of any version stores. Its tables are not looked at."""
    fields, sections = split(data, name)
    if vocabulary is not None:
        check_fingerprint(fields["vocabulary"], fields["n_tokens"], vocabulary, name)
    return str(sections[-1], "ascii", "replace")


def header_end(preamble: Buffer) -> int:
    """Return where a file's header ends, given its first PREAMBLE_SIZE bytes."""
    return int(PREAMBLE_SIZE + _PREAMBLE.unpack(preamble)[-1])


def shared_pool(
    digest: str, fetch: Callable[[str], Buffer | None], vocabulary: Vocabulary, name: str
) -> SharedPool:
    """Return the pool with this digest. It is fetched unless the process has it already."""
    known = _known_pools(vocabulary)
    if digest not in known:
        found = fetch(digest)
        if found is None or hashlib.sha256(found).hexdigest() != digest:
            raise damaged(name, "a shared table is missing or altered")
        # A copy, so that it does not keep the rest of a file in memory.
        known.setdefault(digest, SharedPool(_words(found, name).copy(), len(vocabulary)))
    return known[digest]


def split(data: Buffer, name: str) -> tuple[dict[str, Any], list[memoryview]]:
    """Return a file's header and sections, once its checksum has been verified."""
    view = memoryview(data)
    check_start(view, MAGIC, _PREAMBLE.size, name)
    _, _, checksum, header_size = _PREAMBLE.unpack_from(view)
    if zlib.crc32(view[_CHECKED_FROM:]) != checksum:
        raise damaged(name, "its checksum does not match")
    at = _PREAMBLE.size + header_size
    try:
        fields = json.loads(bytes(view[_PREAMBLE.size : at]))
    except (ValueError, RecursionError):
        fields = None
    if not _is_header(fields) or at + sum(fields["sections"]) != len(view):
        raise damaged(name, "its header is unreadable")
    sections = []
    for size in fields["sections"]:
        sections.append(view[at : at + size])
        at += size
    return fields, sections


def check_start(view: memoryview, magic: bytes, preamble_size: int, name: str) -> None:
    """Check the magic and the version that both kinds of file open with."""
    found = bytes(view[: len(magic)])
    if found != magic:
        advice = "Make one with `fsm-guide compile`."
        if found in _KINDS:
            advice = "It is {}, which {}(path, vocabulary) opens.".format(*_KINDS[found])
        raise IndexFileError(f"{name} is not {_KINDS[magic][0]}. {advice}")
    if len(view) < preamble_size:
        raise damaged(name, "it is cut short")
    (version,) = struct.unpack_from("<I", view, len(magic))
    if not 1 <= version <= FORMAT_VERSION:
        raise IndexFileError(
            f"{name} has format version {version}, but this release reads 1 to {FORMAT_VERSION}. "
            "Upgrade fsm-guide, or compile it again."
        )


def check_fingerprint(fingerprint: str, n_tokens: int, vocabulary: Vocabulary, name: str) -> None:
    if fingerprint != vocabulary.fingerprint:
        raise IndexFileError(
            f"{name} was compiled for another vocabulary: its {n_tokens:,} tokens or its EOS ids "
            f"differ from those of {vocabulary!r}. Compile it again for this one."
        )


def damaged(name: str, problem: str) -> IndexFileError:
    return IndexFileError(f"{name} is damaged: {problem}. Copy or compile it again.")


def _is_header(fields: Any) -> bool:
    if not isinstance(fields, dict):
        return False
    scalars = ("vocabulary", str), ("n_tokens", int), ("n_states", int), ("n_lazy_states", int)
    texts = "deferred", "narrowed", "ignored", "shared"
    lists = (*((key, str) for key in texts), ("sections", int))
    fields.setdefault("ignored", [])  # Earlier versions lack these two.
    fields.setdefault("n_lazy_states", 0)
    return (
        all(type(fields.get(key)) is kind for key, kind in scalars)
        and all(type(fields.get(key)) is list for key, _ in lists)
        and all(type(item) is kind for key, kind in lists for item in fields[key])
        and len(fields["sections"]) in (3, 3 + len(fields["shared"]))
        and min(fields["sections"]) >= 0
    )


def _words(section: Buffer, name: str) -> Int32s:
    if len(section) % 4:
        raise damaged(name, "a table is cut short")
    words = np.frombuffer(section, "<i4").astype(np.int32, copy=False)
    return words if words.flags.aligned else words.copy()


@per_vocabulary
def _known_pools(_vocabulary: Vocabulary) -> dict[str, SharedPool]:
    return {}
