"""What fsm_guide's worker does for the checks."""

import contextlib
import functools
import json
import random
from typing import Any, cast

import fsm_guide as fg
from benchmarks.cases import Kind, spell
from benchmarks.checks import lark_oracle
from benchmarks.checks.hints import Hints
from benchmarks.checks.hunt import TOKENS_TO_FINISH, FaultError, Hunt, accepts
from benchmarks.checks.walker import Walk
from benchmarks.engines.ours import FsmGuide
from benchmarks.worker import Session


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
            walk = Walk(index.guide(), hints, rng)
            walk.finish(TOKENS_TO_FINISH)
            if walk.guide.is_finished and accepts(index, text := spell(json.loads(walk.text))):
                texts.append(text)
    return sorted(set(texts), key=len)[-2:]


def explore(
    session: Session,
    kind: Kind,
    source: str,
    texts: list[str],
    n_walks: int,
    n_mutants: int,
    max_tokens: int | None,
    seed: int,
) -> dict[str, Any]:
    """Walk at random, and mutate a schema's instances; return counts, and the first fault."""
    try:
        index = session.engine.compile(kind, source)
    except fg.FsmGuideError:
        return {"verdict": "refused"}
    if kind == "schema":
        hunt = Hunt(index, json.loads(source), texts, f"{seed} {source}")
    else:
        judge, n_mutants = functools.partial(lark_oracle.fault, source), 0
        hunt = Hunt(index, {}, texts, f"{seed} {source}", judge)
    try:
        for _ in range(n_walks):
            session.restart_clock()
            hunt.walk(max_tokens)
        for _ in range(n_mutants):
            session.restart_clock()
            hunt.mutate()
    except FaultError as fault:
        return fault.record | {"counts": hunt.counts}
    return {"verdict": "pass", "counts": hunt.counts}
