"""A bundle: named indexes in one read-only file."""

from __future__ import annotations

import difflib
import functools
import mmap
import os
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeAlias

from fsm_guide._util.paths import checked_path
from fsm_guide.constraints.base import Constraint, check_constraint, source_of
from fsm_guide.constraints.differences import nearest
from fsm_guide.constraints.former import former_source
from fsm_guide.errors import ConstraintError, IndexFileError, UsageError
from fsm_guide.index import Index, contents_of
from fsm_guide.storage import index_file
from fsm_guide.storage.bundle_file import BundleFile, key_of
from fsm_guide.vocabulary.vocabulary import Vocabulary, check_vocabulary


class Bundle(Mapping[str, Index]):
    """Indexes by name, from a file that `compile_many` made. Safe to share between threads.

    The file is memory-mapped, so processes share it, and each index is checked when it is first
    used. With `mapped=False` it is read whole, and nothing that later happens to it matters.
    """

    def __init__(
        self, path: str | os.PathLike[str], vocabulary: Vocabulary, *, mapped: bool = True
    ) -> None:
        name = checked_path(path)
        check_vocabulary(vocabulary)
        self._use(open_file(name, mapped), vocabulary)
        self._path = os.path.abspath(name) if mapped else None

    def _use(self, stored: BundleFile, vocabulary: Vocabulary) -> None:
        index_file.check_fingerprint(stored.fingerprint, stored.n_tokens, vocabulary, stored.label)
        self._file, self._vocabulary = stored, vocabulary
        self._opened: dict[str, Index] = {}
        self._names = {name: key for name, key in stored.keys.items() if key not in stored.refusals}

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    @functools.cached_property
    def refused(self) -> Mapping[str, str]:
        """For each name that has no index, the message of its error."""
        keys, refusals = self._file.keys, self._file.refusals
        return MappingProxyType({n: refusals[k].message for n, k in keys.items() if k in refusals})

    @property
    def nbytes(self) -> int:
        """The size of the file."""
        return len(self._file.data)

    def find(self, constraint: Constraint) -> Index | None:
        """Return the index of an equal constraint, whatever its name, or None."""
        check_constraint(constraint, "constraint")
        found = self._open(key_of(source_of(constraint)))
        if not found and (former := former_source(constraint)):
            found = self._open(key_of(former))
        return found and Index(contents_of(found), self._vocabulary, constraint, from_cache=True)

    def _open(self, key: str) -> Index | None:
        if key not in self._opened and (contents := self._file.read(key, self._vocabulary)):
            self._opened.setdefault(key, Index(contents, self._vocabulary, from_cache=True))
        return self._opened.get(key)

    @functools.cached_property
    def _sources(self) -> dict[str, memoryview]:
        return {
            name: index_file.split(self._file.member(key), self._file.label)[1][-1]
            for name, key in self._names.items()
        }

    def __getitem__(self, name: str) -> Index:
        if name in self._names and (index := self._open(self._names[name])):
            return index
        if name in self.refused:
            raise _Absent(f"{name!r} was refused when the bundle was made: {self.refused[name]}")
        close = difflib.get_close_matches(str(name), self._names, 1)
        hint = f" Is it {close[0]!r}?" if close else ""
        raise _Absent(f"{self._file.label} has no index named {name!r}.{hint}")

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._names else default

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a bundle travel to a worker process, which maps the same file."""
        if self._path is None:
            return from_bytes, (self._file.data, self._vocabulary)
        return Bundle, (self._path, self._vocabulary)

    def __deepcopy__(self, _memo: object) -> Bundle:
        return self

    def __repr__(self) -> str:
        return f"<Bundle of {len(self):,} indexes, {len(self.refused):,} refused>"


class _Absent(UsageError, KeyError):
    __str__ = Exception.__str__  # KeyError's would quote the message.


BundleLocation: TypeAlias = Bundle | str | os.PathLike[str] | None


def find_in(bundle: Bundle | None, constraint: Constraint, only: bool) -> Index | None:
    """Like `bundle.find`. If `only` the bundle may serve, a miss is a `ConstraintError`."""
    if bundle is None:
        return None
    if (index := bundle.find(constraint)) or not only:
        return index
    if refusal := bundle._file.refusals.get(key_of(source_of(constraint))):
        raise ConstraintError(f"the bundle lists this constraint as refused: {refusal.message}")
    hint = "Its options and the order of its keys must match too."
    if near := nearest(source_of(constraint), bundle._sources):
        hint = "The nearest entry is {!r}: {}.".format(*near)
    raise ConstraintError(
        "the constraint is not in the bundle, and compiling is switched off. Add it with "
        f"`fsm-guide compile`. {hint}"
    )


def from_bytes(data: bytes, vocabulary: Vocabulary) -> Bundle:
    """Open a bundle that is held in memory."""
    bundle = object.__new__(Bundle)
    bundle._use(BundleFile(data, "the bundle"), vocabulary)
    bundle._path = None
    return bundle


def open_file(path: str, mapped: bool = True) -> BundleFile:
    """Read a bundle's catalogue, which needs no vocabulary."""
    try:
        with open(path, "rb", buffering=0) as stream:
            data: bytes | mmap.mmap = stream.read(len(index_file.BUNDLE_MAGIC))
            if data == index_file.BUNDLE_MAGIC and mapped:
                data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            elif data == index_file.BUNDLE_MAGIC:
                stream.seek(0)
                data = stream.read()
    except OSError as error:
        raise IndexFileError(f"cannot read {path}: {error.strerror}") from error
    return BundleFile(data, path)


def open_bundle(bundle: BundleLocation, vocabulary: Vocabulary, only: bool) -> Bundle | None:
    """Check the `bundle` and `bundle_only` arguments of a call, and return the bundle."""
    if type(only) is not bool or (only and bundle is None):
        raise UsageError(f"bundle_only is {only!r}, but must be False, or True beside a bundle")
    if bundle is None:
        return None
    if isinstance(bundle, Bundle):
        stored = bundle._file
        index_file.check_fingerprint(stored.fingerprint, stored.n_tokens, vocabulary, stored.label)
        return bundle
    path = checked_path(bundle)
    try:
        status = os.stat(path)
    except OSError as error:
        raise IndexFileError(f"cannot read {path}: {error.strerror}") from error
    version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    return _recent(path, version, vocabulary)


@functools.lru_cache(maxsize=4)
def _recent(path: str, _version: tuple[int, ...], vocabulary: Vocabulary) -> Bundle:
    return Bundle(path, vocabulary)
