"""`compile`: looks for an index in a bundle and in the cache, and otherwise builds it."""

import warnings

from fsm_guide.bundle import entry_in, index_at
from fsm_guide.compiler import find_or_build
from fsm_guide.constraints.base import Constraint, check_constraint
from fsm_guide.errors import FsmGuideWarning
from fsm_guide.index import Index
from fsm_guide.limits import Limits, check_limits
from fsm_guide.rollout import BundleLocation, latest, open_bundles, watched_by_all
from fsm_guide.storage.index_file import Contents
from fsm_guide.storage.store import DEFAULT_CACHE, CacheLocation, open_store
from fsm_guide.vocabulary.vocabulary import Vocabulary, check_vocabulary


def compile(
    constraint: Constraint,
    vocabulary: Vocabulary,
    *,
    cache: CacheLocation = DEFAULT_CACHE,
    limits: Limits | None = None,
    bundle: BundleLocation = None,
    bundle_only: bool = False,
) -> Index:
    """Compute every state's mask for `vocabulary`, or find the result in the cache.

    `cache` is a folder, by default the user's; with None no index is read or stored. `bundle`, a
    `Bundle`, its path or a list of either, is asked first; with `bundle_only`, what it lacks is a
    `ConstraintError`. A path stands for the last sound bundle that was seen there.
    """
    check_constraint(constraint, "constraint")
    check_vocabulary(vocabulary)
    check_limits(limits)
    store = open_store(cache)
    bundles = latest(open_bundles(bundle, vocabulary, bundle_only, watched_by_all))
    if entry := entry_in(bundles, constraint, bundle_only):
        return index_at(*entry, constraint, cache)  # Whoever made the bundle has had the warnings.
    contents, found = find_or_build(constraint, vocabulary, store, limits)
    give_warnings(contents)
    return Index(contents, vocabulary, constraint, found)


def give_warnings(contents: Contents) -> None:
    """Warn of what an index ignores, and of valid output that it leaves out."""
    for found, opening, rest in (
        (contents.ignored, "", "There are {} more; check_schema lists those of a schema."),
        (contents.narrowed, "Some valid output is left out. ", "index.narrowed lists {} more."),
    ):
        if found:
            more = " " + rest.format(len(found) - 1) if len(found) > 1 else ""
            warnings.warn(f"{opening}{found[0]}.{more}", FsmGuideWarning, stacklevel=3)
