"""What fsm_guide's worker does for the checks."""

import contextlib
import functools
import json
import random
from collections import Counter
from collections.abc import Iterator
from typing import Any, cast

import fsm_guide as fg
from benchmarks.cases import spell
from benchmarks.checks import oracle
from benchmarks.checks.hints import Hints, mutant
from benchmarks.checks.walker import Pools, TrapError, Walk
from benchmarks.engines.ours import FsmGuide
from benchmarks.worker import Session

_TOKENS_TO_FINISH = 1500
_pools = functools.cache(Pools)


def accepts(index: fg.Index, text: str) -> bool:
    tokens = [*index.vocabulary.encode(text), index.vocabulary.eos_token_ids[0]]
    return index.guide().validate_tokens(tokens) == len(tokens)


def judge_texts(session: Session, schema: Any, texts: list[str], registry: Any) -> dict[str, Any]:
    """Return those of `texts` that the schema accepts, or why it does not compile."""
    engine = cast(FsmGuide, session.engine)
    try:
        constraint = fg.JsonSchema(schema, key_order=engine.settings.key_order, registry=registry)
        index = fg.compile(constraint, engine.vocabulary, cache=None)
    except fg.FsmGuideError as error:
        verdict = "unsatisfiable" if isinstance(error, fg.UnsatisfiableError) else "refused"
        return {"verdict": verdict, "detail": f"{type(error).__name__}: {error}"}
    return {"verdict": "compiled", "accepted": [text for text in texts if accepts(index, text)]}


def invent_instances(session: Session, source: str) -> list[str]:
    """Return up to two random instances of a schema, as `json.dumps` spells them."""
    hints, rng, texts = Hints.of(json.loads(source)), random.Random(source), []
    with contextlib.suppress(fg.FsmGuideError):
        index = session.engine.compile("schema", source)
        for _ in range(6):
            walk = Walk(index.guide(), _pools(index.vocabulary), hints, rng)
            walk.finish(_TOKENS_TO_FINISH)
            if walk.guide.is_finished and accepts(index, text := spell(json.loads(walk.text))):
                texts.append(text)
    return sorted(set(texts), key=len)[-2:]


def explore(
    session: Session,
    source: str,
    texts: list[str],
    n_walks: int,
    n_mutants: int,
    max_tokens: int | None,
    seed: int,
) -> dict[str, Any]:
    """Walk a schema at random and mutate its instances; return counts, and the first fault."""
    try:
        index = session.engine.compile("schema", source)
    except fg.FsmGuideError:
        return {"verdict": "refused"}
    hunt = _Hunt(index, json.loads(source), random.Random(f"{seed} {source}"))
    for text in hunt.outputs(list(texts), n_walks, n_mutants, max_tokens):
        session.restart_clock()
        try:
            fault = oracle.fault(hunt.schema, text)
        except oracle.UndecidedError:
            hunt.counts["outputs that the validator cannot judge"] += 1
            continue
        hunt.counts["outputs validated"] += 1
        if fault:
            shown = text.decode(errors="backslashreplace")
            hunt.outcome = {"verdict": "invalid output", "detail": fault, "text": shown}
            break
    return hunt.outcome | {"counts": hunt.counts}


class _Hunt:
    def __init__(self, index: fg.Index, schema: Any, rng: random.Random) -> None:
        self.index, self.schema, self.rng = index, schema, rng
        self.hints = Hints.of(schema)
        self.counts: Counter[str] = Counter()
        self.outcome: dict[str, Any] = {"verdict": "pass"}

    def outputs(
        self, texts: list[str], n_walks: int, n_mutants: int, max_tokens: int | None
    ) -> Iterator[bytes]:
        """Yield each text that the index lets finish. A trap ends them, and sets the outcome."""
        for number in range(n_walks):
            try:
                guide = (
                    self.index.guide(max_tokens=max_tokens) if max_tokens else self.index.guide()
                )
            except fg.FsmGuideError:
                self.counts["schemas refused at this budget"] += 1
                return
            try:
                self._walk(guide, texts if number % 2 else [], max_tokens)
            except (TrapError, fg.LimitError) as error:
                shown = self.index.vocabulary.decode(guide.tokens).decode(errors="backslashreplace")
                self.outcome = {"verdict": "trap", "detail": str(error), "text": shown}
                return
            self.counts["walks"] += 1
            if guide.is_finished:
                self.counts["walks that finished"] += 1
                yield (output := self.index.vocabulary.decode(guide.tokens))
                texts.append(output.decode())
        for _ in range(n_mutants if texts else 0):
            text = spell(mutant(json.loads(self.rng.choice(texts)), self.hints, self.rng))
            self.counts["mutants"] += 1
            if accepts(self.index, text):
                yield text.encode()

    def _walk(self, guide: Any, texts: list[str], max_tokens: int | None) -> None:
        """Start from part of a known text, if any: chance alone seldom gets deep into a schema."""
        walk = Walk(guide, _pools(self.index.vocabulary), self.hints, self.rng)
        if texts:
            tokens = self.index.vocabulary.encode(self.rng.choice(texts))
            walk.follow(tokens[: self.rng.randrange(len(tokens))])
        if max_tokens is None:
            walk.explore(self.rng.choice([10, 40, 120]))
            walk.finish(_TOKENS_TO_FINISH)
            return
        walk.explore(max_tokens + 1)
        if walk.n_tokens > max_tokens or not guide.is_finished:
            raise TrapError(f"the output is not over after {max_tokens} tokens")
