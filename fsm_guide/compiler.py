"""From a constraint to an index: through the cache, or through every stage."""

import warnings

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.link import Automaton, link
from fsm_guide.bundle import BundleLocation, find_in, open_bundle
from fsm_guide.constraints.base import (
    Constraint,
    Context,
    build_states,
    cap_of,
    check_constraint,
    source_of,
)
from fsm_guide.errors import FsmGuideWarning
from fsm_guide.index import Index
from fsm_guide.limits import Allowance, Limits, check_limits
from fsm_guide.masks.shared import Shelf, with_masks
from fsm_guide.storage import cached
from fsm_guide.storage.index_file import Contents
from fsm_guide.storage.presets import Presets
from fsm_guide.storage.store import DEFAULT_CACHE, CacheLocation, Store, open_store
from fsm_guide.tables.layout import EXIT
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
    `Bundle` or its path, is asked first; with `bundle_only`, what it lacks is a `ConstraintError`.
    """
    check_constraint(constraint, "constraint")
    check_vocabulary(vocabulary)
    check_limits(limits)
    store = open_store(cache)
    if index := find_in(open_bundle(bundle, vocabulary, bundle_only), constraint, bundle_only):
        return index  # Whoever made the bundle has had the warning below.
    contents, found = find_or_build(constraint, vocabulary, store, limits)
    warn_if_narrowed(contents)
    return Index(contents, vocabulary, constraint, found)


def find_or_build(
    constraint: Constraint, vocabulary: Vocabulary, store: Store | None, limits: Limits | None
) -> tuple[Contents, bool]:
    """Return a constraint's index, and whether the store had it. Afterwards it does."""
    if store and (found := cached.fetch(store, source_of(constraint), vocabulary)):
        return found, True
    contents = build(constraint, vocabulary, limits, Presets(store, vocabulary) if store else None)
    if store:
        cached.keep(store, contents)
    return contents, False


def warn_if_narrowed(contents: Contents) -> None:
    """Tell the caller's caller of valid output that an index leaves out."""
    if contents.narrowed:
        others = len(contents.narrowed) - 1
        warnings.warn(
            f"Some valid output is left out. {contents.narrowed[0]}."
            + (f" index.narrowed lists {others} more." if others else ""),
            FsmGuideWarning,
            stacklevel=3,
        )


def build(
    constraint: Constraint, vocabulary: Vocabulary, limits: Limits | None, shelf: Shelf | None
) -> Contents:
    """Run every stage of the compiler."""
    allowance = Allowance(limits)
    if len(source_of(constraint)) > allowance.limits.max_input_bytes:
        raise allowance.exceeded("max_input_bytes", "The constraint")
    context = Context(Builder(allowance), vocabulary)
    automaton = automaton_of(constraint, context)
    return Contents(
        with_masks(automaton, vocabulary, allowance, shelf),
        source_of(constraint),
        len(automaton.facts),
        tuple(context.deferred),
        tuple(context.narrowed),
        cap_of(constraint) is None,
    )


def automaton_of(constraint: Constraint, context: Context) -> Automaton:
    """Run the stages that need no masks."""
    builder = context.builder
    module = builder.module()
    start = text_start = build_states(constraint, context, module, builder.state(module, EXIT))
    if context.vocabulary.strips_leading_space:
        start = builder.state(module, fallback=text_start)
        builder.edge(start, 32, 32, text_start)
    return link(builder, start, text_start)
