"""The `bundle` argument: several bundles, and the new file that a path comes to name."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import TypeAlias

from fsm_guide._util.paths import checked_path
from fsm_guide.bundle import Bundle, aliases_of, file_of
from fsm_guide.errors import IndexFileError, UsageError
from fsm_guide.storage.index_file import check_fingerprint
from fsm_guide.vocabulary.vocabulary import Vocabulary

_One: TypeAlias = Bundle | str | os.PathLike[str]
BundleLocation: TypeAlias = _One | Sequence[_One] | None

# A file up to this size is read whole, so that it may even be overwritten in place.
_MOST_COPIED = 64 * 2**20


class Watched:
    """The last sound bundle at a path. It takes no lock, so threads and forks may share it."""

    def __init__(self, path: str, vocabulary: Vocabulary) -> None:
        self._path, self._vocabulary = path, vocabulary
        self._state = self._version(), self._open()

    def is_latest(self, bundle: Bundle) -> bool:
        """Return whether `latest` would return `bundle` without reading anything."""
        seen, last = self._state
        return bundle is last and self._version() == seen

    def latest(self) -> Bundle:
        """Return the bundle to use. A new file is first checked from end to end."""
        seen, bundle = state = self._state
        version = self._version()
        if version != seen:
            import logging

            try:
                file_of(new := self._open()).verify(self._vocabulary)
                aliases_of(new)
                bundle = new
                logging.getLogger("fsm_guide").info("%s is now %r", self._path, bundle)
            except IndexFileError as error:
                logging.getLogger("fsm_guide").warning("The last bundle stays in use: %s", error)
            if self._state is state:  # Or another thread may have read a later file.
                self._state = version, bundle
        return bundle

    def _open(self) -> Bundle:
        bundle = Bundle(self._path, self._vocabulary)
        if bundle.nbytes > _MOST_COPIED:
            return bundle
        return Bundle(self._path, self._vocabulary, mapped=False)

    def _version(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


watched_by_all = functools.lru_cache(maxsize=16)(Watched)  # For callers that keep no state.


def open_bundles(
    location: BundleLocation,
    vocabulary: Vocabulary,
    only: bool,
    watch: Callable[[str, Vocabulary], Watched],
) -> list[Bundle | Watched]:
    """Check the `bundle` and `bundle_only` arguments of a call, and open each path."""
    listed = [] if location is None else location
    found: list[Bundle | Watched] = []
    for each in listed if isinstance(listed, list | tuple) else [listed]:
        if isinstance(each, Bundle):
            stored = file_of(each)
            check_fingerprint(stored.fingerprint, stored.n_tokens, vocabulary, stored.label)
            found.append(each)
        else:
            found.append(watch(os.path.abspath(checked_path(each)), vocabulary))
    if type(only) is not bool or (only and not found):
        raise UsageError(f"bundle_only is {only!r}, but must be False, or True beside a bundle")
    return found


def latest(opened: Sequence[Bundle | Watched]) -> list[Bundle]:
    """Return the bundles to search now.

    They are read in order. So whoever sees a new first file also sees what was put in the second
    before it.
    """
    return [each.latest() if isinstance(each, Watched) else each for each in opened]


def are_latest(opened: Sequence[Bundle | Watched], bundles: Sequence[Bundle]) -> bool:
    """Return whether no path has changed since `latest` returned `bundles`."""
    pairs = zip(opened, bundles, strict=True)
    return all(each.is_latest(bundle) for each, bundle in pairs if isinstance(each, Watched))
