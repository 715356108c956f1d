"""Gives an automaton its masks. Those of the common JSON values are made once per vocabulary."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fsm_guide.automaton.builder import Builder, SharedModule
from fsm_guide.automaton.kernels.facts import OFFSET, SOURCE
from fsm_guide.automaton.link import Automaton, link
from fsm_guide.errors import VocabularyError
from fsm_guide.limits import Quota
from fsm_guide.masks.compute import compute, preorder_of
from fsm_guide.native import Int32s
from fsm_guide.tables.layout import CALL, COUNT_IN, EXIT, RECORD, START
from fsm_guide.tables.pools import MAX_POOLS, OFFSET_BITS
from fsm_guide.tables.program import Program, SharedPool
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary, token_tables, token_trie

_FOLLOWERS = b",:}] \n"  # What can come after a value inside JSON.
_STRANGERS = (2**256 - 1 - sum(1 << byte for byte in _FOLLOWERS)).to_bytes(32, "little")


@dataclass(frozen=True, slots=True, eq=False)
class SharedMasks:
    """The masks of a shared module."""

    pool: SharedPool
    masks: Int32s  # [state, counted from the module's first] -> its mask's offset


class MaskCache(Protocol):
    """Keeps one vocabulary's shared masks for other processes, by their modules' keys."""

    def fetch(self, key: Hashable) -> SharedMasks | None: ...
    def keep(self, key: Hashable, found: SharedMasks) -> None: ...


def with_masks(
    automaton: Automaton, vocabulary: Vocabulary, quota: Quota, cache: MaskCache | None
) -> tuple[Program, int]:
    """Return the program that takes over the automaton's code, and its number of lazy states."""
    given = np.zeros(automaton.n_sources, np.int32)
    used: dict[SharedMasks, Int32s] = {}
    for module in automaton.shared:
        if given[module.first] or _has_strangers(automaton.follow[module.modules].tobytes()):
            continue
        found = _shared_masks(module, vocabulary, cache)
        if found is not None and found not in used and len(used) < MAX_POOLS - 2:
            used[found] = found.masks | (len(used) + 1) << OFFSET_BITS
        if found in used:
            given[module.first : module.first + len(found.masks)] = used[found]
    pools = [found.pool for found in used]
    masks = compute(automaton, given, [each.words for each in pools], vocabulary, quota.limits)
    if len(masks.lazy):
        pool, mask = _lazy_mask(vocabulary)
        pools.append(pool)
        automaton.code[masks.lazy + RECORD] = len(pools) << OFFSET_BITS | mask
    return Program(automaton.code, masks.pool, pools, vocabulary), len(masks.lazy)


def _has_strangers(follow: bytes) -> bool:
    """Return whether any of these sets of bytes holds one that is not in `_FOLLOWERS`."""
    strangers = _STRANGERS * (len(follow) // len(_STRANGERS))
    return bool(int.from_bytes(follow, "little") & int.from_bytes(strangers, "little"))


def shared_nbytes(vocabulary: Vocabulary) -> int:
    """Return the size of the tables that the indexes of a vocabulary have shared so far."""
    known = filter(None, _known_masks(vocabulary).values())
    tables = token_tables(vocabulary).nbytes + token_trie(vocabulary).nbytes
    tables += sum(table.nbytes for table in preorder_of(vocabulary).values())
    return tables + sum(found.pool.words.nbytes + found.masks.nbytes for found in known)


@per_vocabulary
def _known_masks(_vocabulary: Vocabulary) -> dict[Hashable, SharedMasks | None]:
    return {}


@per_vocabulary
def _lazy_mask(vocabulary: Vocabulary) -> tuple[SharedPool, int]:
    """Return the mask of lazy states, whose probe is the whole vocabulary.

    It is that of a state which tests a register, and then takes anything.
    """
    builder = Builder(Quota())
    module = builder.module()
    anything = builder.state(module, EXIT)
    builder.edge(anything, 0, 255, anything)
    automaton = link(builder, builder.action(module, COUNT_IN, anything))
    return _pool_of(automaton, vocabulary), automaton.code.item(automaton.code[START] + RECORD)


def _pool_of(automaton: Automaton, vocabulary: Vocabulary) -> SharedPool:
    pool = compute(automaton, np.zeros(automaton.n_sources, np.int32), (), vocabulary, None).pool
    pool.flags.writeable = False
    return SharedPool(pool, len(vocabulary))


def _shared_masks(
    module: SharedModule, vocabulary: Vocabulary, cache: MaskCache | None
) -> SharedMasks | None:
    """Return the module's masks; None if the vocabulary cannot spell any of its texts."""
    known = _known_masks(vocabulary)
    if module.key in known:
        return known[module.key]
    builder = Builder(Quota())
    entry = module.recipe(builder)
    masks = np.zeros(builder.n_states, np.int32)
    if cache and (found := cache.fetch(module.key)) and len(found.masks) == len(masks) - 1:
        return known.setdefault(module.key, found)
    caller = builder.module()
    after = builder.state(caller, EXIT)
    for byte in _FOLLOWERS:
        builder.edge(after, byte, byte, after)
    automaton = link(builder, builder.action(caller, CALL, entry, after))
    try:
        pool = _pool_of(automaton, vocabulary)
    except VocabularyError:
        return known.setdefault(module.key, None)
    states = automaton.facts[automaton.facts[:, SOURCE] < len(masks)]
    masks[states[:, SOURCE]] = automaton.code[states[:, OFFSET] + RECORD]
    found = SharedMasks(pool, masks[1:])
    if cache:
        cache.keep(module.key, found)
    return known.setdefault(module.key, found)
