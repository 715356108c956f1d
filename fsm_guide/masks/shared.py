"""Gives an automaton its masks. Those of the common JSON scalars are made once per vocabulary."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fsm_guide.automaton.builder import Builder, SharedModule
from fsm_guide.automaton.kernels.facts import OFFSET, SOURCE
from fsm_guide.automaton.link import Automaton, link
from fsm_guide.errors import VocabularyError
from fsm_guide.limits import Allowance
from fsm_guide.masks.compute import compute, tour_of
from fsm_guide.native import Int32s
from fsm_guide.tables.layout import CALL, EXIT, RECORD
from fsm_guide.tables.pools import MAX_POOLS, OFFSET_BITS
from fsm_guide.tables.program import Program, SharedPool
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary, token_tables, token_trie

_FOLLOWERS = b",:}] \n"  # What can come after a scalar inside JSON.
_STRANGERS = ~sum(1 << byte for byte in _FOLLOWERS)


@dataclass(frozen=True, slots=True, eq=False)
class Preset:
    """The masks of a shared module."""

    pool: SharedPool
    masks: Int32s  # [state, counted from the module's first] -> its mask's offset


class Shelf(Protocol):
    """Keeps one vocabulary's presets for other processes, by their modules' keys."""

    def fetch(self, key: Hashable) -> Preset | None: ...
    def keep(self, key: Hashable, preset: Preset) -> None: ...


def with_masks(
    automaton: Automaton, vocabulary: Vocabulary, allowance: Allowance, shelf: Shelf | None
) -> Program:
    """Compute every state's mask. The automaton's code becomes the program's."""
    given = np.zeros(automaton.n_sources, np.int32)
    used: dict[Preset, Int32s] = {}
    for module in automaton.shared:
        if int.from_bytes(automaton.follow[module.module].tobytes(), "little") & _STRANGERS:
            continue
        preset = _preset(module, vocabulary, shelf)
        if preset is not None and preset not in used and len(used) < MAX_POOLS - 1:
            used[preset] = preset.masks | (len(used) + 1) << OFFSET_BITS
        if preset in used:
            given[module.first : module.first + len(preset.masks)] = used[preset]
    pools = [preset.pool for preset in used]
    masks = compute(automaton, given, [shared.words for shared in pools], vocabulary, allowance)
    return Program(automaton.code, masks.pool, pools, vocabulary)


def shared_nbytes(vocabulary: Vocabulary) -> int:
    """Return the size of the tables that the indexes of a vocabulary have shared so far."""
    presets = filter(None, _presets(vocabulary).values())
    tables = token_tables(vocabulary).nbytes + token_trie(vocabulary).nbytes
    tables += sum(table.nbytes for table in tour_of(vocabulary).values())
    return tables + sum(preset.pool.words.nbytes + preset.masks.nbytes for preset in presets)


@per_vocabulary
def _presets(_vocabulary: Vocabulary) -> dict[Hashable, Preset | None]:
    return {}


def _preset(module: SharedModule, vocabulary: Vocabulary, shelf: Shelf | None) -> Preset | None:
    """Return the module's masks; None if the vocabulary cannot spell any of its texts."""
    presets = _presets(vocabulary)
    if module.key in presets:
        return presets[module.key]
    builder = Builder(Allowance())
    entry = module.recipe(builder)
    masks = np.zeros(builder.n_states, np.int32)
    if shelf and (preset := shelf.fetch(module.key)) and len(preset.masks) == len(masks) - 1:
        return presets.setdefault(module.key, preset)
    caller = builder.module()
    after = builder.state(caller, EXIT)
    for byte in _FOLLOWERS:
        builder.edge(after, byte, byte, after)
    automaton = link(builder, builder.action(caller, CALL, entry, after))
    try:
        given = np.zeros(builder.n_states, np.int32)
        pool = compute(automaton, given, (), vocabulary, Allowance()).pool
    except VocabularyError:
        return presets.setdefault(module.key, None)
    states = automaton.facts[automaton.facts[:, SOURCE] < len(masks)]
    masks[states[:, SOURCE]] = automaton.code[states[:, OFFSET] + RECORD]
    pool.flags.writeable = False
    preset = Preset(SharedPool(pool, len(vocabulary)), masks[1:])
    if shelf:
        shelf.keep(module.key, preset)
    return presets.setdefault(module.key, preset)
