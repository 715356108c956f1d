"""Finds a guide a *plan*: tokens that take it to where EOS is allowed."""

import contextlib
import functools
import weakref
from collections.abc import Iterator, Sized

import numpy as np

from fsm_guide.native import Int32s
from fsm_guide.runtime.budget.arcs import Arcs
from fsm_guide.runtime.budget.completions import Completions
from fsm_guide.runtime.budget.configs import (
    NO_COMPLETION,
    Completion,
    chain,
    config_at,
    lists_below,
)
from fsm_guide.runtime.budget.estimates import Estimates, Needs
from fsm_guide.runtime.budget.repeats import Repeats
from fsm_guide.runtime.budget.splitting import Plan, Splitter
from fsm_guide.runtime.guide import Guide, arena_of, now_of, run_kernel, take_legal
from fsm_guide.runtime.kernels import groups, records
from fsm_guide.runtime.kernels.distances import MAX_COMPLETION
from fsm_guide.runtime.kernels.records import CALLERS, THREADS
from fsm_guide.tables import layout
from fsm_guide.tables.program import Program
from fsm_guide.vocabulary.vocabulary import token_trie

_MAX_EFFORT = 2**23  # The tokens in all the plans for one mask,
_EFFORT_PER_PLAN = 256  # each of which counts as so many more.
_DEMANDING = 64  # How much more a token counts where each item has to be searched for.
_REPEAT_MARGIN = 64  # Bytes that an item or a key may need, to differ from the earlier ones.
_AT_EXIT = {0: Completion(0, b"")}

_planners: weakref.WeakKeyDictionary[Program, "Planner"] = weakref.WeakKeyDictionary()


def planner_for(program: Program) -> "Planner":
    return _planners.get(program) or _planners.setdefault(program, Planner(program))


class Scout:
    """A guide without a budget, and what must follow a return to each of its lists of frames."""

    def __init__(self, guide: Guide, returns: dict[int, Completion] = _AT_EXIT) -> None:
        self.guide, self.returns = guide, returns.copy()

    @property
    def n_taken(self) -> int:
        return now_of(self.guide, records.N_TAKEN)

    @property
    def is_tracked(self) -> bool:
        """Whether it is in a container whose items or keys it remembers."""
        return now_of(self.guide, records.TRACKERS) != 0

    def fork(self) -> "Scout":
        return Scout(self.guide.fork(), self.returns)

    def rewind(self, n_taken: int, n_returns: int) -> None:
        self.guide.rollback(self.n_taken - n_taken)
        while len(self.returns) > n_returns:
            self.returns.popitem()

    @contextlib.contextmanager
    def after(self, tokens: Plan) -> Iterator[None]:
        """Take legal tokens. At the end, take them back with any that have followed."""
        before = self.n_taken, len(self.returns)
        try:
            take_legal(self.guide, tokens)
            yield
        finally:
            self.rewind(*before)


class Planner:
    """What the budgets of one index share."""

    def __init__(self, program: Program) -> None:
        self._eos, self._trie = program.vocabulary.eos_token_ids, token_trie(program.vocabulary)
        self._completions = Completions(arcs := Arcs(program.code, self._trie.single_bytes))
        self._splitter, self.repeats = Splitter(program.vocabulary), Repeats(program, arcs)
        actions, flags = layout.actions_of(program.code), np.bitwise_or.reduce(arcs.flags)
        demands = actions[actions[:, layout.OP] == layout.FRESH_KEY, layout.B] == 0
        # Whether a completion may need several new keys or items.
        self._is_demanding = self.repeats.are_demanding or bool(demands.any())
        self._has_hashes = bool(flags & layout.HASHED)
        self._has_token_sets = program.tables.has_token_sets
        self._margin = _REPEAT_MARGIN if self.repeats.are_possible or self._has_hashes else 0
        is_counted = arcs.flags & (layout.COUNTED | layout.INDENT) > 0
        has_caps = program.code[arcs.states[~is_counted] + layout.LIMIT].any()
        # Whether the guide takes every completion, however it is split, unless it tracks repeats.
        self._is_sure = not (
            flags & (layout.NO_REST | layout.HASHED) or has_caps or self._is_demanding
        )

    @functools.cached_property
    def _estimates(self) -> Estimates:
        return Estimates(self._completions, self._trie.height)

    def estimate(self, guide: Guide, known: dict[int, Needs]) -> int:
        """Like `Estimates.after_any_token`, with room for items that must differ."""
        needed = self._estimates.after_any_token(guide, known)
        return (4 * needed if self._is_demanding else needed) + self._margin

    def hint(self, plan: Int32s | None) -> bytes:
        """Return the text of a plan, if it may hold items that were hard to find."""
        return (
            self._splitter.spelling(plan.tolist())
            if self._is_demanding and plan is not None
            else b""
        )

    def affordable(self, plan: Sized | None) -> int:
        """Return how many plans about as long as this one a single mask may take."""
        effort = len(plan if plan is not None else ()) * (_DEMANDING if self._is_demanding else 1)
        return _MAX_EFFORT // (effort + _EFFORT_PER_PLAN)

    def plan(self, scout: Scout, hint: bytes = b"") -> Plan | None:
        """Return the shortest of the plans that its threads' completions give; or None.

        `hint` is the text of a plan from nearby, whose distinct items may serve again.
        """
        if scout.guide.is_accepting:
            return []
        texts = [text for _, text in self._of_threads(scout.guide, scout.returns, False)]
        best = self._best(scout.guide, texts, self._is_sure and not scout.is_tracked)
        return self._step_by_step(scout, hint) if best is None and texts else best

    def holds_for_group(self, scout: Scout, plan: Plan) -> bool:
        """Return whether a plan is as good after any other token of the last one's group."""
        if self._has_hashes:
            words = arena_of(scout.guide).data
            lists = lists_below(words, now_of(scout.guide, THREADS), {0}).values()
            sets = [words[record + records.SEEN] for each in lists for record in each]
            if self._is_demanding or any(seen and words[seen + records.HASHES] for seen in sets):
                return False
        if self._is_demanding and scout.is_tracked and b"," in self._splitter.spelling(plan):
            return False
        return not self._has_token_sets

    def _best(self, guide: Guide, texts: list[bytes], is_sure: bool = False) -> Plan | None:
        best = None
        for text in texts:
            for plan, is_whole in self._splitter.plans(text):
                if best is None or len(plan) < len(best):
                    if (is_sure and is_whole) or self._ends(guide, plan):
                        best = plan
        return best

    def _ends(self, guide: Guide, plan: Plan) -> bool:
        for eos in self._eos:
            if (n_legal := guide.validate_tokens([*plan, eos])) != len(plan):
                return n_legal > len(plan)
        return False

    def _step_by_step(self, scout: Scout, hint: bytes) -> Plan | None:
        """Follow a completion as far as the guide takes it, and go on from there with another.

        A completion knows nothing of earlier items, nor of how many tokens a cap has left.
        """
        guide, plan, is_exact = scout.guide, Plan(), self._has_hashes
        with scout.after([]):
            while not guide.is_accepting:
                returns = _AT_EXIT.copy() if is_exact else scout.returns
                _, text = min(self._of_threads(guide, returns, is_exact), default=NO_COMPLETION)
                if 0 < (n := text.count(b",")) <= hint.count(b","):
                    hinted = b",".join([text.partition(b",")[0], *hint.rsplit(b",", n)[1:]])
                    is_better = len(self._legal(guide, hinted)) >= len(self._legal(guide, text))
                    text = hinted if is_better else text
                piece = self._best(guide, [text]) or self._legal_start(guide, text)
                if not piece or len(plan) > MAX_COMPLETION:
                    return None
                take_legal(guide, piece)
                plan += piece
        return self._best(guide, [self._splitter.spelling(plan)]) or plan

    def _legal(self, guide: Guide, text: bytes) -> Plan:
        tokens = self._splitter.split(text) or []
        return tokens[: guide.validate_tokens(tokens)]

    def _legal_start(self, guide: Guide, text: bytes) -> Plan:
        """Stop after a comma if possible, since the item that follows it may be a repeat."""
        legal = self._legal(guide, text)
        cut = text.rfind(b",", 0, len(self._splitter.spelling(legal))) + 1 or text.find(b",") + 1
        tokens = self._splitter.split(text[:cut])
        if not tokens or guide.validate_tokens(tokens) < len(tokens):
            tokens = self._splitter.split(self.repeats.witness(guide))
        return tokens if tokens and guide.validate_tokens(tokens) == len(tokens) else legal

    def _of_threads(
        self, guide: Guide, returns: dict[int, Completion], with_hashes: bool
    ) -> list[Completion]:
        """Return the threads' completions, and add to `returns`.

        Without their hashes, threads are in configurations that recur, and so are known.
        """
        words, code, first = (
            arena_of(guide).data,
            self._completions.arcs.code,
            now_of(guide, THREADS),
        )
        new: dict[int, list[tuple[Completion, int]]] = {}
        for head, listed in lists_below(words, first, returns).items():
            configs = [config_at(code, words, at, head == first, with_hashes) for at in listed]
            new[head] = [
                (self._completions.of(config) if config.state else returns[0], words[at + CALLERS])
                for config, at in zip(configs, listed, strict=True)
            ]
        threads = new.pop(first)
        returns.update(dict.fromkeys(new, NO_COMPLETION))
        improved = bool(new)
        while improved:  # Left recursion makes cycles.
            improved = False
            for frames, ways in reversed(new.items()):
                for own, parent in ways:
                    if own.cost + returns[parent].cost < returns[frames].cost:
                        returns[frames] = chain(own, returns[parent])
                        improved |= returns[frames] is not NO_COMPLETION
        found = [chain(own, returns[parent]) for own, parent in threads]
        return [each for each in found if each is not NO_COMPLETION]

    def situation(self, guide: Guide) -> object:
        """Return a value that stays the same while no token gains a way on or changes its cost."""
        arcs, words, thread = self._completions.arcs, arena_of(guide).data, now_of(guide, THREADS)
        threads, near = [], self._trie.height + groups.NEAR
        while thread:
            state, count, seen, callers, thread, *run = words[thread : thread + records.THREAD_SIZE]
            count = groups.telling_count(arcs.code, arcs.floors.data, state, count, near)
            in_run = layout.has_flag(arcs.code, state, layout.INDENT | layout.HASHED)
            threads.append((state, count, in_run and run, seen, callers))
        return threads

    def groups(self, guide: Guide) -> Int32s:
        """Return each token's group from 1; 0 for a token whose bytes no thread takes."""
        trie, capacity = self._trie, 256
        work = groups.Grouping(trie=trie.nodes, same_bytes=trie.same_bytes, stack=trie.new_stack())
        work.floors, work.n_groups = self._completions.arcs.floors, -1

        def attempt(arena: Int32s) -> int:
            work.zeros(groups=len(trie.same_bytes), slots=2 * capacity)
            work.scratch(pending=capacity, keys=32 * capacity)
            return groups.group_tokens(arena, work)

        while work.n_groups < 0:
            capacity *= 4
            run_kernel(guide, attempt)
        return work.table("groups")
