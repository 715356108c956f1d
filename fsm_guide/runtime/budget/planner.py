"""Finds a guide a *plan*: tokens that take it to where EOS is allowed."""

import functools
import weakref

from fsm_guide.native import Int32s
from fsm_guide.runtime.budget.endings import Endings
from fsm_guide.runtime.budget.estimates import Estimates
from fsm_guide.runtime.budget.moves import Moves
from fsm_guide.runtime.budget.places import NO_ENDING, Ending, Place, chain
from fsm_guide.runtime.budget.repeats import Repeats
from fsm_guide.runtime.budget.splitting import Plan, Splitter
from fsm_guide.runtime.guide import Guide, heap_of, run_kernel, threads_of
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.distances import MAX_ENDING
from fsm_guide.runtime.kernels.groups import Grouping, group_tokens
from fsm_guide.tables import layout
from fsm_guide.tables.program import Program
from fsm_guide.vocabulary.vocabulary import token_trie

_planners: weakref.WeakKeyDictionary[Program, "Planner"] = weakref.WeakKeyDictionary()


def planner_for(program: Program) -> "Planner":
    return _planners.get(program) or _planners.setdefault(program, Planner(program))


def forget_returns(returns: dict[int, Ending], n_kept: int) -> None:
    """Drop the latest entries, whose frames a rollback has taken away."""
    while len(returns) > n_kept:
        returns.popitem()


def _demands_hashes(code: Int32s) -> bool:
    actions = code[code[layout.ACTIONS_AT] : code[layout.BITSETS_AT]]
    ops, operands = (actions[field :: layout.ACTION_SIZE] for field in (layout.OP, layout.B))
    return not operands[ops == layout.FRESH_KEY].all()


class Planner:
    """What the budgeted guides of one index share."""

    def __init__(self, program: Program) -> None:
        self._vocabulary, self._trie = program.vocabulary, token_trie(program.vocabulary)
        self._endings = Endings(moves := Moves(program.code, self._trie.single_bytes))
        self._split = Splitter(program.vocabulary).split
        self.repeats = Repeats(program)
        self._has_unsafe, self.has_hashes = (
            bool((moves.flags & flag).any()) for flag in (layout.NO_REST, layout.HASHED)
        )
        # Whether an ending may need new keys or items, and so depend on how earlier ones are spelt.
        self.needs_novelty = self.repeats.are_demanding or _demands_hashes(program.code)
        self.has_margins = self.needs_novelty or self.has_hashes

    @functools.cached_property
    def estimates(self) -> Estimates:
        return Estimates(self._endings, self._trie.height)

    def plan(self, guide: Guide, returns: dict[int, Ending]) -> Plan | None:
        """Return the shortest of the plans that its threads' endings give; None if there is none.

        `returns` holds, for lists of frames, what must follow a return to them. It is added to.
        """
        if guide.is_accepting:
            return []
        endings = self._thread_endings(guide, returns)
        if endings and (self.repeats.are_demanding or self.repeats.escape(guide)):
            return self._best(guide, self._without_repeats(guide, returns, min(endings).text))
        best = self._best(guide, [ending.text for ending in endings])
        if best is None and self.has_hashes:
            best = self._best(guide, [ending.text for ending in self._exact_endings(guide)])
        return best

    def has_hashed(self, guide: Guide) -> bool:
        """Return whether some open object or array holds the hash of a key or an item."""
        words, waiting = heap_of(guide).data, [threads_of(guide)] * self.has_hashes
        known = {0, *waiting}
        for record in filter(None, waiting):
            if (seen := words[record + records.SEEN]) and words[seen + records.HASHES]:
                return True
            new = {words[record + records.CALLERS], words[record + records.NEXT]} - known
            waiting += new
            known |= new
        return False

    def _best(self, guide: Guide, texts: list[bytes]) -> Plan | None:
        best, is_sure = None, not (self._has_unsafe or self.has_hashes)
        for plan in map(self._split, texts):
            if plan is not None and (best is None or len(plan) < len(best)):
                if is_sure or guide.validate_tokens(plan) == len(plan):
                    best = plan
        return best

    def _thread_endings(
        self, guide: Guide, returns: dict[int, Ending], with_hashes: bool = False
    ) -> list[Ending]:
        """Without their hashes, threads are in places that recur, whose endings are known."""
        threads = self._listed(guide, threads_of(guide), True, with_hashes)
        self._find_returns(guide, [frame for _, frame in threads], returns, with_hashes)
        endings = [chain(self._endings.of(place), returns[frame]) for place, frame in threads]
        return [ending for ending in endings if ending is not NO_ENDING]

    def _exact_endings(self, guide: Guide) -> list[Ending]:
        return self._thread_endings(guide, {0: Ending(0, b"")}, True)

    def _without_repeats(
        self, guide: Guide, returns: dict[int, Ending], rest: bytes
    ) -> list[bytes]:
        """Return one text that ends the guide, or none. It starts as `rest`, but takes escapes."""
        text, n_taken, n_returns, is_exact = bytearray(), 0, len(returns), False
        try:
            while not guide.is_accepting:
                rest = rest or min(self._thread_endings(guide, returns), default=NO_ENDING).text
                whole = self._split(rest) or []
                if (n_good := guide.validate_tokens(whole)) == len(whole) > 0:
                    return [bytes(text) + rest]
                # After a comma, an item may be a repeat.
                n_bytes = len(self._vocabulary.decode(whole[:n_good]))
                cut = rest.rfind(b",", 0, n_bytes) + 1 or rest.find(b",") + 1 or len(rest)
                piece, rest = rest[:cut], rest[cut:]
                tokens = self._taken(guide, piece)
                if not tokens:
                    piece, rest = self.repeats.escape(guide), b""
                    tokens = self._taken(guide, piece)
                if not tokens and self.has_hashes and not is_exact:
                    rest, is_exact = min(self._exact_endings(guide), default=NO_ENDING).text, True
                    continue
                if not tokens or len(text) > MAX_ENDING:
                    return []
                for token in tokens:
                    guide.advance(token)
                    n_taken += 1
                text, is_exact = text + piece, False
            return [bytes(text)]
        finally:
            guide.rollback(n_taken)
            forget_returns(returns, n_returns)

    def situation(self, guide: Guide) -> object:
        """Return a value that stays the same while no token gains a way on or changes its cost."""
        moves, words, thread = self._endings.moves, heap_of(guide).data, threads_of(guide)
        threads = []
        while thread:
            state, count, seen, callers, thread, *run = words[thread : thread + records.THREAD_SIZE]
            if layout.has_flag(moves.code, state, layout.COUNTED):
                count = min(count, moves.bounds_of(state).floor)
            in_run = layout.has_flag(moves.code, state, layout.INDENT | layout.HASHED)
            threads.append((state, count, in_run and run, seen, callers))
        return threads

    def groups(self, guide: Guide) -> tuple[Int32s, list[int]]:
        """Return each token's group (0: not allowed, or EOS), and a token of each group from 1."""
        trie, capacity = self._trie, 256
        work = Grouping(trie=trie.nodes, synonyms=trie.synonyms, stack=trie.new_stack())
        work.floors, work.n_groups = self._endings.moves.floors, -1

        def attempt(heap: Int32s) -> int:
            work.zeros(groups=len(trie.synonyms), slots=2 * capacity)
            work.scratch(examples=capacity, pending=capacity, keys=32 * capacity)
            return group_tokens(heap, work)

        while work.n_groups < 0:
            capacity *= 4
            run_kernel(guide, attempt)
        return work.table("groups"), work.table("examples")[: work.n_groups].tolist()

    def _taken(self, guide: Guide, text: bytes) -> Plan | None:
        tokens = self._split(text)
        return tokens if tokens and guide.validate_tokens(tokens) == len(tokens) else None

    def _listed(
        self, guide: Guide, record: int, are_threads: bool, with_hashes: bool
    ) -> list[tuple[Place, int]]:
        """Return the threads or frames of a list, each with its callers."""
        code, words, found = self._endings.moves.code, heap_of(guide).data, []
        while record:
            state, count, seen, callers, following = words[record : record + records.NEXT + 1]
            marked, used_keys = 0, []
            cell = words[seen + records.HASHES] if seen and with_hashes else 0
            for i in range(words[seen + records.N_SET_WORDS] if seen else 0):
                marked |= (words[seen + records.SET_WORDS + i] & 0xFFFFFFFF) << 32 * i
            while cell:
                used_keys.append(words[cell + records.VALUE])
                cell = words[cell + records.NEXT_CELL]
            in_key = with_hashes and are_threads and layout.has_flag(code, state, layout.HASHED)
            key_hash, record = words[record + records.KEY_HASH] if in_key else 0, following
            found.append((Place(state, count, marked, key_hash, frozenset(used_keys)), callers))
        return found

    def _find_returns(
        self, guide: Guide, lists: list[int], returns: dict[int, Ending], with_hashes: bool
    ) -> None:
        new: dict[int, list[tuple[Ending, int]]] = {}
        for frames in lists:
            if frames not in returns and frames not in new:
                new[frames] = [
                    (self._endings.of(place) if place.state else returns[0], parent)
                    for place, parent in self._listed(guide, frames, False, with_hashes)
                ]
                lists += [parent for _, parent in new[frames]]
        returns.update(dict.fromkeys(new, NO_ENDING))
        improved = bool(new)
        while improved:  # Left recursion makes cycles.
            improved = False
            for frames, ways in reversed(new.items()):
                for ending, parent in ways:
                    if ending.cost + returns[parent].cost < returns[frames].cost:
                        returns[frames] = chain(ending, returns[parent])
                        improved |= returns[frames] is not NO_ENDING
