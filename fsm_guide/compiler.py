"""From a constraint to the contents of an index: through the cache, or through every stage."""

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.link import Automaton, link
from fsm_guide.constraints.base import (
    Constraint,
    Context,
    build_states,
    source_of,
)
from fsm_guide.limits import Limits, Quota
from fsm_guide.masks.shared import MaskCache, with_masks
from fsm_guide.storage import cached
from fsm_guide.storage.index_file import Contents
from fsm_guide.storage.shared_masks import StoredMasks
from fsm_guide.storage.store import Store
from fsm_guide.tables.layout import EXIT
from fsm_guide.vocabulary.vocabulary import Vocabulary


def find_or_build(
    constraint: Constraint, vocabulary: Vocabulary, store: Store | None, limits: Limits | None
) -> tuple[Contents, bool]:
    """Return a constraint's index, and whether the store had it. Afterwards it does."""
    if store and (found := cached.fetch(store, source_of(constraint), vocabulary, limits)):
        return found, True
    contents = build(
        constraint, vocabulary, limits, StoredMasks(store, vocabulary) if store else None
    )
    if store:
        cached.keep(store, contents, limits)
    return contents, False


def build(
    constraint: Constraint, vocabulary: Vocabulary, limits: Limits | None, cache: MaskCache | None
) -> Contents:
    """Run every stage of the compiler."""
    quota = Quota(limits)
    if len(source_of(constraint)) > quota.limits.max_input_bytes:
        raise quota.exceeded("max_input_bytes", "The constraint")
    context = Context(Builder(quota), vocabulary)
    automaton = automaton_of(constraint, context)
    program, n_lazy_states = with_masks(automaton, vocabulary, quota, cache)
    return Contents(
        program,
        source_of(constraint),
        len(automaton.facts),
        tuple(context.deferred),
        tuple(context.narrowed),
        tuple(dict.fromkeys(context.ignored)),
        n_lazy_states,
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
