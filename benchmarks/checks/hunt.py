"""The search of one index for an output that is invalid, or for a dead end."""

import functools
import json
import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import fsm_guide as fg
from benchmarks.cases import spell
from benchmarks.checks import oracle
from benchmarks.checks.hints import Hints, mutant
from benchmarks.checks.walker import TrapError, Walk

_LARGEST_BUDGET = 2**16
TOKENS_TO_FINISH = 1500


class FaultError(Exception):
    """What a hunt looks for."""

    def __init__(self, verdict: str, detail: str, output: bytes) -> None:
        text = output.decode(errors="backslashreplace")
        super().__init__(f"{verdict}: {detail}: {text!r}")
        self.record = {"verdict": verdict, "detail": detail, "text": text}


def accepts(index: fg.Index, text: str) -> bool:
    tokens = [*index.vocabulary.encode(text), index.vocabulary.eos_token_ids[0]]
    return index.guide().validate_tokens(tokens) == len(tokens)


class Hunt:
    """`texts` are known instances, valid or not, to start from. Finished walks join them."""

    def __init__(
        self,
        index: fg.Index,
        schema: Any,
        texts: Sequence[str],
        seed: str,
        fault: Callable[[bytes], str | None] | None = None,
    ) -> None:
        """`fault` judges an output; by default, as an instance of the schema."""
        self._fault = fault or functools.partial(oracle.fault, schema)
        self.counts: Counter[str] = Counter()
        self._index, self._texts = index, list(texts)
        self._hints, self._rng = Hints.of(schema), random.Random(seed)

    def walk(self, max_tokens: int | None = None) -> None:
        """Take one random walk. Under a budget, it never stops of its own accord."""
        try:
            guide = self._index.guide(max_tokens)
        except fg.LimitError as error:
            if max_tokens is None or max_tokens > _LARGEST_BUDGET:
                raise FaultError("no budget fits", str(error), b"") from None
            self.counts["budgets doubled"] += 1
            self.walk(2 * max_tokens)
            return
        self.counts["walks"] += 1
        try:
            self._steer(Walk(guide, self._hints, self._rng), max_tokens)
        except (TrapError, fg.LimitError) as error:
            output = self._index.vocabulary.decode(guide.tokens)
            raise FaultError("trap", str(error), output) from None
        if guide.is_finished:
            self.counts["walks that finished"] += 1
            self._validate(output := self._index.vocabulary.decode(guide.tokens))
            self._texts.append(output.decode())

    def mutate(self) -> None:
        """Try one small change to a known text."""
        if self._texts:
            self.counts["mutants"] += 1
            value = json.loads(self._rng.choice(self._texts))
            if accepts(self._index, text := spell(mutant(value, self._hints, self._rng))):
                self._validate(text.encode())

    def _steer(self, walk: Walk, max_tokens: int | None) -> None:
        if self._texts and self._rng.random() < 0.5:  # Chance alone seldom gets deep.
            tokens = self._index.vocabulary.encode(self._rng.choice(self._texts))
            walk.follow(tokens[: self._rng.randrange(len(tokens) or 1)])
        if max_tokens is None:
            walk.explore(self._rng.choice([10, 40, 120]))
            walk.finish(TOKENS_TO_FINISH)
            return
        walk.explore(max_tokens + 1)
        if walk.n_tokens > max_tokens or not walk.guide.is_finished:
            raise TrapError(f"the output is not over after {max_tokens} tokens")

    def _validate(self, output: bytes) -> None:
        try:
            fault = self._fault(output)
        except oracle.UndecidedError:
            self.counts["outputs that the validator cannot judge"] += 1
            return
        self.counts["outputs validated"] += 1
        if fault:
            raise FaultError("invalid output", fault, output)
