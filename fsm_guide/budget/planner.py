"""Finds a guide a *plan*: tokens that take it to where EOS is allowed."""

import weakref

import numpy as np

from fsm_guide.automaton import layout as c
from fsm_guide.budget import kernels
from fsm_guide.budget.endings import NO_ENDING, Ending, Endings, Place
from fsm_guide.budget.moves import Moves
from fsm_guide.masks.trie import END_CHILD, FIRST_CHILD, LABEL, NODE_SIZE, TOKEN, Trie, token_trie
from fsm_guide.memory import Directory, Int32s
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.guide import Guide
from fsm_guide.runtime.program import Program
from fsm_guide.vocabulary.vocabulary import Vocabulary

Plan = list[int]
_planners: weakref.WeakKeyDictionary[Program, "Planner"] = weakref.WeakKeyDictionary()


def planner_for(program: Program, vocabulary: Vocabulary) -> "Planner":
    return _planners.get(program) or _planners.setdefault(program, Planner(program, vocabulary))


class Planner:
    """What the budgeted guides of one index share."""

    def __init__(self, program: Program, vocabulary: Vocabulary) -> None:
        self._trie = token_trie(vocabulary)
        self._endings = Endings(moves := Moves(program.code, _single_bytes(self._trie)))
        self._has_unsafe = any(moves.code[state + c.FLAGS] & c.NO_REST for state in moves.of)
        self.tells_keys_apart = any(moves.code[state + c.FLAGS] & c.HASHED for state in moves.of)

    def plan(self, guide: Guide, returns: dict[int, Ending]) -> Plan | None:
        """Return the shortest of the plans that its threads' endings give; None if there is none.

        `returns` holds, for lists of frames, what must follow a return to them. It is added to.
        """
        if guide.is_accepting:
            return []
        threads = self._listed(guide, guide._now(r.THREADS))
        self._find_returns(guide, [frame for _, frame in threads], returns)
        best = None
        for place, frame in threads:
            ending = _chain(self._endings.of(place), returns[frame])
            plan = None if ending is NO_ENDING else self._split(ending.text)
            if plan is not None and (best is None or len(plan) < len(best)):
                if not self._has_unsafe or guide.validate_tokens(plan) == len(plan):
                    best = plan
        return best

    def situation(self, guide: Guide) -> object:
        """Return a value that stays the same while no token gains a way on or changes its cost."""
        moves, words, thread = self._endings.moves, guide._words, guide._now(r.THREADS)
        threads = []
        while thread:
            state, count, aux, seen, frame, thread = words[thread : thread + r.THREAD_SIZE]
            if (flags := moves.code[state + c.FLAGS]) & c.COUNTED:
                count = min(count, moves.bounds[state].floor)
            threads.append((state, count, aux if flags & (c.INDENT | c.HASHED) else 0, seen, frame))
        return threads

    def groups(self, guide: Guide) -> tuple[Int32s, list[int]]:
        """Return each token's group (0: not allowed, or EOS), and a token of each group from 1."""
        trie, capacity = self._trie, 1024
        while True:
            groups, examples = np.zeros(len(trie.twins), np.int32), np.empty(capacity, np.int32)
            keys, slots = np.empty(32 * capacity, np.int32), np.zeros(2 * capacity, np.int32)
            scratch = [np.empty(size, np.int32) for size in (capacity, 4 * trie.height + 4)]
            tables = [trie.nodes, trie.twins, self._endings.moves.floors, groups, examples]
            directory = Directory([*tables, keys, slots, *scratch])
            n = kernels.group_tokens(guide._address, directory.entries)
            if n >= 0:
                return groups, examples[:n].tolist()
            if n == kernels.TOO_SMALL:
                capacity *= 4
            else:
                guide._make_room(-n)

    def _split(self, text: bytes) -> Plan | None:
        best = np.empty((3, len(text) + 1), np.int32)
        n = kernels.split_fewest(self._trie.nodes, text, best)
        return None if n < 0 else list(best[0, :n].tolist())

    def _listed(self, guide: Guide, record: int) -> list[tuple[Place, int]]:
        """Return the threads or frames of a list, each with its own list of frames."""
        code, words, found = self._endings.moves.code, guide._words, []
        while record:
            state, count, aux, seen, frame, record = words[record : record + r.THREAD_SIZE]
            marked, used_keys = 0, []
            if seen:
                n_words, cell = words[seen : seen + 2]
                for i, word in enumerate(words[seen + 2 : seen + 2 + n_words]):
                    marked |= (word & 0xFFFFFFFF) << 32 * i
                while cell:
                    used_keys.append(words[cell])
                    cell = words[cell + 1]
            key_hash = aux if state and code[state + c.FLAGS] & c.HASHED else 0
            found.append((Place(state, count, marked, key_hash, frozenset(used_keys)), frame))
        return found

    def _find_returns(self, guide: Guide, lists: list[int], returns: dict[int, Ending]) -> None:
        new: dict[int, list[tuple[Ending, int]]] = {}
        for frames in lists:
            if frames not in returns and frames not in new:
                new[frames] = [
                    (self._endings.of(place) if place.state else returns[0], parent)
                    for place, parent in self._listed(guide, frames)
                ]
                lists += [parent for _, parent in new[frames]]
        returns.update(dict.fromkeys(new, NO_ENDING))
        improved = bool(new)
        while improved:  # Left recursion makes cycles.
            improved = False
            for frames, ways in reversed(new.items()):
                for ending, parent in ways:
                    if ending.cost + returns[parent].cost < returns[frames].cost:
                        returns[frames], improved = _chain(ending, returns[parent]), True


def _single_bytes(trie: Trie) -> frozenset[int]:
    """Return the bytes that are tokens by themselves."""
    nodes = trie.nodes[trie.nodes[FIRST_CHILD] : trie.nodes[END_CHILD]].reshape(-1, NODE_SIZE)
    return frozenset((nodes[nodes[:, TOKEN] >= 0, LABEL] & 255).tolist())


def _chain(first: Ending, second: Ending) -> Ending:
    if first is NO_ENDING or second is NO_ENDING:
        return NO_ENDING
    return Ending(first.cost + second.cost, first.text + second.text)
