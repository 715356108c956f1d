"""A bundle: named indexes in one read-only file."""

from __future__ import annotations

import collections
import difflib
import functools
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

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
        self._aliases = None if stored.is_older else {v: k for k, v in stored.mask_keys.items()}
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
        """Return an index with the constraint's masks, whatever its name, or None."""
        check_constraint(constraint, "constraint")
        entry = entry_in([self], constraint, False)
        return entry and index_at(*entry, constraint, DEFAULT_CACHE)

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

    def _source_named(self, name: str) -> str:
        return self._sources(self._names[name])[0]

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


class NotBundled(ConstraintError):
    """Only bundles may serve, and they lack the constraint. The next one may have it."""


def file_of(bundle: Bundle) -> BundleFile:
    return bundle._file


def entry_in(
    bundles: Sequence[Bundle], constraint: Constraint, only: bool
) -> tuple[Bundle, str] | None:
    """Return the first bundle that has an index with the constraint's masks, and its key there.

    If `only` the bundles may serve, a miss is a `ConstraintError`.
    """
    if not bundles:
        return None
    source, by_masks = source_of(constraint), None
    key = key_of(source)
    for bundle in bundles:
        stored = bundle._file
        # Most older sources are as they were, so a hit need not wait for all others to be read.
        if key in stored and (
            not stored.is_older or (bundle._aliases is None and source in bundle._sources(key))
        ):
            return bundle, key
        from fsm_guide.storage.mask_keys import mask_key

        aliases, by_masks = aliases_of(bundle), by_masks or mask_key(constraint)
        if found := aliases.get(key) or aliases.get(by_masks):
            return bundle, found
    if only:
        raise _miss(bundles, source)
    return None


def index_at(bundle: Bundle, key: str, constraint: Constraint, cache: CacheLocation) -> Index:
    """Return the index that `entry_in` found, under the caller's own constraint."""
    return with_constraint(bundle._open(key, cache), constraint)


def aliases_of(bundle: Bundle) -> dict[str, str]:
    """Map the other keys that find an index to its key in the file.

    For an older bundle, the first call reads every source.
    """
    if bundle._aliases is None:
        from fsm_guide.migration import readings
        from fsm_guide.storage.mask_keys import mask_key

        found: dict[str, str] = {}
        for key in dict.fromkeys(bundle._names.values()):
            best, *others = readings(bundle._file.source(key))
            found[key_of(source_of(best))] = key
            for alias in (mask_key(best), *(key_of(source_of(other)) for other in others)):
                found.setdefault(alias, key)
        bundle._aliases = found
    return bundle._aliases


def _miss(bundles: Sequence[Bundle], source: str) -> NotBundled:
    for bundle in bundles:
        if refusal := bundle._file.refusals.get(key_of(source)):
            return NotBundled(f"the bundle lists this constraint as refused: {refusal.message}")
    advice = "Add it with `fsm-guide compile`."
    if all(bundle._file.is_older for bundle in bundles):
        advice = (
            "The bundle is from an earlier release, and the defaults have changed since, so a "
            "bundle that is looked up by constraint must be built again with `fsm-guide compile`."
        )
    hint = "Its options and the order of its properties must match too."
    for bundle in bundles:
        if near := nearest(source, bundle._sizes, bundle._source_named):
            hint = "The nearest entry is {!r}: {}.".format(*near)
            break
    return NotBundled(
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
