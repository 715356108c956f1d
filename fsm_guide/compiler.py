"""From a constraint to an index: through the cache, or through every stage."""

import warnings

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.layout import EXIT
from fsm_guide.automaton.link import Automaton, link
from fsm_guide.constraints.base import Constraint, Context
from fsm_guide.errors import FsmGuideWarning, UsageError
from fsm_guide.index import cached
from fsm_guide.index.bundle import BundleLocation, open_bundle
from fsm_guide.index.file import Contents
from fsm_guide.index.index import Index, check_vocabulary
from fsm_guide.index.store import DEFAULT_CACHE, CacheLocation, open_store
from fsm_guide.limits import Allowance, Limits
from fsm_guide.masks.shared import with_masks
from fsm_guide.vocabulary.vocabulary import Vocabulary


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
    if (bundle := open_bundle(bundle, vocabulary, bundle_only)) is not None:
        if index := bundle._require(constraint) if bundle_only else bundle.find(constraint):
            return index  # Whoever made the bundle has had the warning below.
    found = cached.fetch(store, constraint._source, vocabulary) if store else None
    contents = found or build(constraint, vocabulary, limits)
    if store and not found:
        cached.keep(store, contents, vocabulary)
    if contents.narrowed:
        others = len(contents.narrowed) - 1
        warnings.warn(
            f"Some valid output is left out. {contents.narrowed[0]}."
            + (f" index.narrowed lists {others} more." if others else ""),
            FsmGuideWarning,
            stacklevel=2,
        )
    return Index(contents, vocabulary, constraint, found is not None)


def check_constraint(constraint: object, name: str) -> None:
    if not isinstance(constraint, Constraint):
        raise UsageError(
            f"{name} is a {type(constraint).__name__}, but must be a Constraint. Wrap it, as in "
            "JsonSchema(schema) or Regex(pattern)."
        )


def check_limits(limits: object) -> None:
    if limits is not None and not isinstance(limits, Limits):
        raise UsageError(f"limits is a {type(limits).__name__}, but must be a Limits")


def build(constraint: Constraint, vocabulary: Vocabulary, limits: Limits | None) -> Contents:
    allowance = Allowance(limits)
    if len(constraint._source) > allowance.limits.max_input_bytes:
        raise allowance.exceeded("max_input_bytes", "The constraint")
    context = Context(Builder(allowance), vocabulary)
    automaton = automaton_of(constraint, context)
    return Contents(
        with_masks(automaton, vocabulary, allowance),
        constraint._source,
        len(automaton.states),
        tuple(context.deferred),
        tuple(context.narrowed),
        constraint._plain_guides,
    )


def automaton_of(constraint: Constraint, context: Context) -> Automaton:
    builder = context.builder
    module = builder.module()
    start = text_start = constraint._build(context, module, builder.state(module, EXIT))
    if context.vocabulary.strips_leading_space:
        start = builder.state(module, fallback=text_start)
        builder.edge(start, 32, 32, text_start)
    return link(builder, start, text_start)
