"""What workers measure. Every engine goes through these same lines."""

import contextlib
import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from time import perf_counter_ns as now
from typing import Any

import numpy as np
import psutil

from benchmarks.cases import Kind
from benchmarks.engines import engine_class
from benchmarks.engines.base import Bitmask, Engine, RefusedError, Settings
from benchmarks.token_table import TokenTable
from benchmarks.worker import Session
from benchmarks.workloads.warm_up import warm_up_cases


def set_up(session: Session, name: str, table_path: str, settings: dict[str, Any]) -> Any:
    """Build and warm up an engine: on a toy vocabulary first, to tell two one-off costs apart."""
    table = TokenTable.load(Path(table_path))
    resident = resident_bytes(session)
    started = now()
    _warm_engine(session, name, TokenTable.of_bytes(), Settings(**settings))
    halfway = now()
    _warm_engine(session, name, table, Settings(**settings))
    finished = now()
    growth = resident_bytes(session) - resident
    gc.freeze()  # Collections stay on, but need not search the harness's own objects.
    return {"process_ns": halfway - started, "vocabulary_ns": finished - halfway, "bytes": growth}


def _warm_engine(session: Session, name: str, table: TokenTable, settings: Settings) -> None:
    session.engine = engine = engine_class(name)(table, settings)
    session.bitmask = _bitmask(1, table)
    ranks = table.ranks()
    for case in warm_up_cases(engine.shares_tables):
        texts = [[ranks[bytes([byte])] for byte in text.encode()] for text in case.valid]
        with contextlib.suppress(RefusedError, *engine.refusals):
            compiled = engine.compile(case.kind, case.source)
            for tokens in texts:
                _replay(session, compiled, tokens, [])


def _bitmask(n_rows: int, table: TokenTable) -> Bitmask:
    return np.zeros((n_rows, table.n_words), dtype=np.int32)


def measure(
    session: Session,
    kind: Kind,
    source: str,
    valid: list[list[int]],
    invalid: list[list[int]],
    keep: bool = False,
) -> dict[str, Any]:
    """Compile a constraint and replay its instances. Only the valid ones are timed, since all
    engines that pass take the same steps on those.
    """
    engine = session.engine
    record: dict[str, Any] = {}
    try:
        cpu_started, started = time.thread_time_ns(), now()
        try:
            compiled = engine.compile(kind, source)
            compiled_at = now()
            engine.start(compiled, session.bitmask).fill()
            record |= {"compile_ns": compiled_at - started, "first_mask_ns": now() - started}
        finally:
            record["cpu_ns"] = time.thread_time_ns() - cpu_started
        session.restart_clock()
        record["from_cache"] = getattr(compiled, "from_cache", False)
        if hasattr(compiled, "n_lazy_states"):
            record["n_lazy_states"] = compiled.n_lazy_states
        record |= _judge(session, compiled, valid, invalid)
        if keep:
            session.kept.append(compiled)
        else:  # Last, because a lazy index grows as it is used.
            record["nbytes"] = engine.nbytes(compiled)
    except Exception as error:
        is_refusal = isinstance(error, (RefusedError, *engine.refusals))
        record["verdict"] = "refused" if is_refusal else "crash"
        record["detail"] = f"{type(error).__name__}: {error}"[:500]
    return record


def _judge(
    session: Session, compiled: Any, valid: list[list[int]], invalid: list[list[int]]
) -> dict[str, Any]:
    steps: list[int] = []
    outcome: dict[str, Any] = {"verdict": "pass", "steps_ns": steps}
    for number, tokens in enumerate(valid):
        taken = _replay(session, compiled, tokens, steps)
        outcome.setdefault("first_answer_ns", sum(steps))
        if taken <= len(tokens) and outcome["verdict"] == "pass":
            outcome = {"verdict": "rejects valid", "instance": number, "taken": taken}
    for number, tokens in enumerate(invalid):
        if _replay(session, compiled, tokens, []) > len(tokens):
            return {"verdict": "accepts invalid", "instance": number}
    return outcome


def _replay(session: Session, compiled: Any, tokens: list[int], steps: list[int]) -> int:
    """Return how many of the tokens, and of an EOS after them, the masks allow in turn."""
    session.restart_clock()
    fill, advance, is_accepting = session.engine.start(compiled, session.bitmask)
    words = session.bitmask[0].data
    for taken, token in enumerate(tokens):
        word, bit = divmod(token, 32)
        started = now()
        fill()
        if not words[word] >> bit & 1:
            return taken
        advance(token)
        steps.append(now() - started)
    fill()
    word, bit = divmod(session.engine.table.eos_token_ids[0], 32)
    return len(tokens) + bool(is_accepting() if is_accepting else words[word] >> bit & 1)


def shared_bytes(session: Session) -> int | None:
    return session.engine.shared_nbytes()


def resident_bytes(session: Session) -> int:
    """Return the process's resident size, once freed memory has gone back to the system."""
    gc.collect()
    if hasattr(session, "engine"):
        session.engine.release_memory()
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)
    return int(psutil.Process().memory_info().rss)


def compile_peak(session: Session, kind: Kind, source: str) -> dict[str, int]:
    """Return how far the resident set rises on the way to a first mask.

    The record is empty for a refusal. The rise is 0 on any system but Linux, which alone keeps a
    high-water mark.
    """
    engine, before, has_mark = session.engine, resident_bytes(session), False
    with contextlib.suppress(OSError):
        has_mark = bool(Path("/proc/self/clear_refs").write_text("5"))  # Lowers the mark.
    excuses: tuple[type[Exception], ...] = (RefusedError, *engine.refusals)
    try:
        engine.start(engine.compile(kind, source), session.bitmask).fill()
    except excuses:
        return {}
    if not has_mark:
        return {"bytes": 0}
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {"bytes": max(1024 * int(kibibytes) - before, 0)}


def batch_step_ns(session: Session, source: str, tokens: list[int], n_rows: int) -> float | None:
    """Return the mean time of a step of `n_rows` sequences that all write `tokens`."""
    engine: Engine = session.engine
    compiled, bitmask = engine.compile("schema", source), _bitmask(n_rows, engine.table)
    _replay(session, compiled, tokens, [])
    columns, means = [[token] * n_rows for token in tokens], []
    for _ in range(3):
        if (step := engine.start_batch(compiled, bitmask)) is None:
            return None
        started = now()
        for column in columns:
            step(column)
        means.append((now() - started) / len(columns))
        session.restart_clock()
    return statistics.median(means)


MASKS: dict[str, Callable[[bytes], bool]] = {
    # What may come inside a free string, and what may open a value that is a number.
    "dense": lambda token: min(token) >= 0x20 and not set(token) & set(b'"\\'),
    "sparse": lambda token: not token.lstrip(b" \n\t").removeprefix(b"-").strip(b"0123456789"),
}


def apply_ns(session: Session, mask: str, dtype: str, n_rows: int) -> dict[str, float] | None:
    """Return the median time to apply a mask to fresh logits, and the share that it allows."""
    import torch

    if (apply := session.engine.mask_applier()) is None:
        return None
    tokens = session.engine.table.tokens
    allowed = np.array([bool(token and MASKS[mask](token)) for token in tokens])
    words = np.packbits(np.pad(allowed, (0, -len(tokens) % 32)), bitorder="little").view(np.int32)
    bitmask = torch.from_numpy(np.tile(words, (n_rows, 1)))
    fresh = torch.randn(n_rows, len(tokens)).to(getattr(torch, dtype))
    logits, times = fresh.clone(), []
    for _ in range(41):
        logits.copy_(fresh)
        started = now()
        apply(logits, bitmask)
        times.append(now() - started)
        session.restart_clock()
    if not torch.equal(logits, fresh.masked_fill(torch.from_numpy(~allowed), -torch.inf)):
        raise AssertionError(f"the {mask} mask was applied wrongly to {dtype}")
    return {"ns": statistics.median(times[1:]), "allowed": float(allowed.mean())}
