"""A bundle: named indexes in one read-only file."""

from __future__ import annotations

import collections
import difflib
import functools
import os
import weakref
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeAlias

from fsm_guide._util.paths import checked_path, file_errors
from fsm_guide.constraints.base import Constraint, check_constraint, source_of
from fsm_guide.constraints.differences import nearest
from fsm_guide.errors import ConstraintError, UsageError
from fsm_guide.index import Index, with_constraint
from fsm_guide.storage import index_file
from fsm_guide.storage.bundle_file import BundleFile, OpenFile, key_of
from fsm_guide.storage.store import DEFAULT_CACHE, CacheLocation, open_store
from fsm_guide.vocabulary.vocabulary import Vocabulary, check_vocabulary

_MOST_IDLE = 256  # Indexes that stay in memory though nothing uses them.


class Bundle(Mapping[str, Index]):
    """Indexes by name, from a file that `compile_many` made. Safe to share between threads.

    Each index is read and checked when it is asked for, and is then a private copy. With
    `mapped=False` the file is read whole at once, and nothing that later happens to it matters.
    The indexes of an older format are compiled again from their stored constraints.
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
        self._opened: weakref.WeakValueDictionary[str, Index] = weakref.WeakValueDictionary()
        # An older file's indexes each cost a compile, so all are kept. No lock: forks are safe.
        self._newest = collections.deque[Index](maxlen=None if stored.is_older else _MOST_IDLE)
        self._upgraded: dict[str, str] | None = None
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
        return find_in(self, constraint, False, DEFAULT_CACHE)

    def _open(self, key: str, cache: CacheLocation = DEFAULT_CACHE) -> Index:
        if (index := self._opened.get(key)) is None:
            if self._file.is_older:
                from fsm_guide.migration import recompiled

                contents = recompiled(self._file.source(key), self._vocabulary, open_store(cache))
            else:
                contents = self._file.read(key, self._vocabulary)
            index = self._opened.setdefault(key, Index(contents, self._vocabulary, from_cache=True))
            self._newest.append(index)
        return index

    def _sources(self, key: str) -> list[str]:
        """Return today's source of each constraint that the index at `key` stands for."""
        if not self._file.is_older:
            return [self._file.source(key)]
        from fsm_guide.migration import readings

        return [source_of(constraint) for constraint in readings(self._file.source(key))]

    @functools.cached_property
    def _sizes(self) -> dict[str, int]:
        return {name: len(self._file.source(key)) for name, key in self._names.items()}

    def __getitem__(self, name: str) -> Index:
        if name in self._names:
            return self._open(self._names[name])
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
        """Pickle a bundle as its path, or as its bytes if they are all in memory."""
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


def find_in(
    bundle: Bundle | None, constraint: Constraint, only: bool, cache: CacheLocation
) -> Index | None:
    """Like `bundle.find`. If `only` the bundle may serve, a miss is a `ConstraintError`."""
    if bundle is None or (key := _key_in(bundle, constraint, only)) is None:
        return None
    return with_constraint(bundle._open(key, cache), constraint)


def older_source_in(bundle: Bundle, constraint: Constraint, only: bool) -> str | None:
    """Like `find_in` for an older bundle, but return the stored source and compile nothing."""
    key = _key_in(bundle, constraint, only)
    return key and bundle._file.source(key)


def upgraded_keys(bundle: Bundle) -> dict[str, str] | None:
    """For an older bundle, map each constraint's key in this release to its key in the file.

    The first call reads every source. For a bundle of the current version, return None.
    """
    if bundle._file.is_older and bundle._upgraded is None:
        found: dict[str, str] = {}
        for key in dict.fromkeys(bundle._names.values()):
            best, *others = map(key_of, bundle._sources(key))
            found[best] = key
            for other in others:
                found.setdefault(other, key)
        bundle._upgraded = found
    return bundle._upgraded


def _key_in(bundle: Bundle, constraint: Constraint, only: bool) -> str | None:
    source, stored = source_of(constraint), bundle._file
    found = key = key_of(source)
    # Most sources are as they were, so a hit need not wait for all the others to be read.
    if stored.is_older and (
        bundle._upgraded or key not in stored or source not in bundle._sources(key)
    ):
        found = (upgraded_keys(bundle) or {}).get(key, "")
    if found in stored:
        return found
    if not only:
        return None
    if refusal := stored.refusals.get(key):
        raise ConstraintError(f"the bundle lists this constraint as refused: {refusal.message}")
    advice = "Add it with `fsm-guide compile`."
    if stored.is_older:
        advice = (
            "The bundle is from an earlier release, and the defaults have changed since, so a "
            "bundle that is looked up by constraint must be built again with `fsm-guide compile`."
        )
    hint = "Its options and the order of its keys must match too."
    if near := nearest(source, bundle._sizes, lambda name: bundle._sources(stored.keys[name])[0]):
        hint = "The nearest entry is {!r}: {}.".format(*near)
    raise ConstraintError(
        f"the constraint is not in the bundle, and compiling is switched off. {advice} {hint}"
    )


def from_bytes(data: bytes, vocabulary: Vocabulary) -> Bundle:
    """Open a bundle that is held in memory."""
    bundle = object.__new__(Bundle)
    bundle._use(BundleFile(data, "the bundle"), vocabulary)
    bundle._path = None
    return bundle


def open_file(path: str, mapped: bool = True) -> BundleFile:
    """Read a bundle's catalogue, which needs no vocabulary."""
    with file_errors("read", path):
        data = OpenFile(path)
    stored = BundleFile(data, path)
    return stored if mapped else BundleFile(data[:], path)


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
    with file_errors("read", path):
        status = os.stat(path)
    version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    return _recent(path, version, vocabulary)


@functools.lru_cache(maxsize=4)
def _recent(path: str, _version: tuple[int, ...], vocabulary: Vocabulary) -> Bundle:
    return Bundle(path, vocabulary)
