"""Runs batches of compiles on an executor, so that a lost worker costs only a second try."""

import functools
import json
import queue
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from typing import NamedTuple, TypeAlias

import numpy as np

from fsm_guide import compiler
from fsm_guide.constraints.kinds import from_data
from fsm_guide.errors import FsmGuideError, LimitError
from fsm_guide.index import file
from fsm_guide.index.bundle_file import Refusal
from fsm_guide.limits import Limits
from fsm_guide.memory import Int32s
from fsm_guide.vocabulary.vocabulary import Vocabulary

Outcome: TypeAlias = file.Contents | Refusal
Outcomes: TypeAlias = Generator[tuple[str, Outcome], None, None]  # By source.
# Index files or refusals, and by digest the shared pools that the files leave out.
Reply: TypeAlias = tuple[list[bytes | Refusal], dict[str, bytes]]

_MOST_IN_A_BATCH = 16


class PackedVocabulary(NamedTuple):
    """What masks depend on, in a form that is quick to send and to compare."""

    data: bytes
    offsets: bytes
    traits: str

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "PackedVocabulary":
        data, offsets = vocabulary.packed()
        traits = {
            "eos_token_ids": vocabulary.eos_token_ids,
            "special_tokens": dict(vocabulary.special_tokens),
            "strips_leading_space": vocabulary.strips_leading_space,
        }
        return cls(data.tobytes(), file.pool_bytes(offsets), json.dumps(traits))


@functools.lru_cache(maxsize=2)
def _unpacked(packed: PackedVocabulary) -> Vocabulary:
    ends = np.frombuffer(packed.offsets, "<i4").tolist()
    tokens = map(packed.data.__getitem__, map(slice, ends, ends[1:]))
    return Vocabulary(tokens, **json.loads(packed.traits))


def refusal(error: BaseException) -> Refusal:
    """Running out of time, and any failure that is not the constraint's, may pass."""
    if not isinstance(error, FsmGuideError):
        return Refusal(f"the compile failed: {error!r:.500}", False)
    if isinstance(error, LimitError) and "max_seconds" in error.message:
        # Where the time ran out is left unsaid, since it differs from run to run.
        return Refusal("Compiling passes the limit max_seconds. Raise it, or simplify.", False)
    return Refusal(str(error), type(error) is not FsmGuideError)


def compile_batch(sources: list[str], packed: PackedVocabulary, limits: Limits) -> Reply:
    """This is what a worker runs."""
    vocabulary = _unpacked(packed)
    results: list[bytes | Refusal] = []
    pools: dict[str, Int32s] = {}
    for source in sources:
        try:
            contents = compiler.build(from_data(json.loads(source)), vocabulary, limits)
        except Exception as error:
            results.append(refusal(error))
        else:
            results.append(file.encode(contents, vocabulary, embed_shared=False))
            pools |= {pool.digest: pool.words for pool in contents.program.shared}
    return results, {digest: file.pool_bytes(words) for digest, words in pools.items()}


def run(
    submit: Callable[[list[str]], Future[Reply]], sources: list[str], vocabulary: Vocabulary
) -> Outcomes:
    """Yield outcomes as they come. The members of a batch that is lost are sent again singly."""
    done: queue.SimpleQueue[Future[Reply]] = queue.SimpleQueue()
    running: dict[Future[Reply], tuple[list[str], bool]] = {}

    def start(batch: list[str], is_retry: bool) -> None:
        try:
            future = submit(batch)
        except RuntimeError as error:  # The executor is broken or shut down.
            future = Future()
            future.set_exception(error)
        running[future] = batch, is_retry
        future.add_done_callback(done.put)

    size = min(1 + len(sources) // 64, _MOST_IN_A_BATCH)
    try:
        for at in range(0, len(sources), size):
            start(sources[at : at + size], False)
        while running:
            future = done.get()
            batch, is_retry = running.pop(future)
            error = "it was cancelled" if future.cancelled() else future.exception()
            if error is None:
                yield from zip(batch, _decoded(future.result(), vocabulary), strict=True)
            elif is_retry:
                yield batch[0], Refusal(f"its worker was lost: {error!s:.500}", False)
            else:
                for source in batch:
                    start([source], True)
    finally:
        for future in running:
            future.cancel()


def _decoded(reply: Reply, vocabulary: Vocabulary) -> Iterator[Outcome]:
    results, pools = reply
    for result in results:
        if isinstance(result, bytes):
            yield file.decode(result, vocabulary, "a worker's index", pools.get)
        else:
            yield Refusal(*result)
