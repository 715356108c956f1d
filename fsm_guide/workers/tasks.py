"""What a worker is told, does and answers, whether it is a process, a thread or on a cluster."""

import dataclasses
import functools
import json
from typing import NamedTuple, TypeAlias

import numpy as np

from fsm_guide import compiler, errors, migration
from fsm_guide.limits import Limits
from fsm_guide.native import Int32s
from fsm_guide.storage import index_file
from fsm_guide.storage.kinds import from_data
from fsm_guide.storage.store import Store, open_store
from fsm_guide.vocabulary.vocabulary import Vocabulary

# A JSON header that lists the results and the shared pools, then each index file, then each pool.
# The pools are sent separately. Otherwise each index would keep its own copy of them in memory.
Reply: TypeAlias = list[bytes]
Result: TypeAlias = tuple[index_file.Contents, bool] | errors.FsmGuideError  # True: from a cache.


class Setting(NamedTuple):
    """All that a worker needs beside constraints, in a form that is quick to send and compare."""

    data: bytes  # These two are the packed vocabulary.
    offsets: bytes
    options: bytes  # JSON.

    @classmethod
    def of(
        cls, vocabulary: Vocabulary, limits: Limits | None, store: Store | None = None
    ) -> "Setting":
        """With `limits` None, the worker migrates an older file's sources, at its own limits."""
        data, offsets = vocabulary.packed
        traits = {
            "eos_token_ids": vocabulary.eos_token_ids,
            "special_tokens": dict(vocabulary.special_tokens),
            "strips_leading_space": vocabulary.strips_leading_space,
        }
        options = json.dumps(
            [traits, limits and dataclasses.asdict(limits), store and store.folder]
        )
        return cls(data.tobytes(), index_file.pool_bytes(offsets), options.encode())


@functools.lru_cache(maxsize=2)
def unpacked(setting: Setting) -> tuple[Vocabulary, Store | None, Limits | None]:
    """Undo `Setting.of`."""
    traits, limits, cache = json.loads(setting.options)
    ends = np.frombuffer(setting.offsets, "<i4").tolist()
    tokens = map(setting.data.__getitem__, map(slice, ends, ends[1:]))
    return Vocabulary(tokens, **traits), open_store(cache), limits and Limits(**limits)


def compile_batch(sources: list[str], setting: Setting) -> Reply:
    """Compile constraints, given by their sources. This is what a worker runs."""
    results: list[object] = []
    files: list[bytes] = []
    pools: dict[str, Int32s] = {}
    for source in sources:
        try:
            contents, found = _compiled(source, *unpacked(setting))
        except errors.FsmGuideError as error:
            kind = next(k for k in type(error).__mro__ if k.__module__ == errors.__name__)
            results.append([kind.__name__, *error.args])
        except Exception as error:
            results.append(["FsmGuideError", f"the compile failed: {error!r:.500}"])
        else:
            results.append(found)
            files.append(index_file.encode(contents, embed_shared=False))
            pools |= {pool.digest: pool.words for pool in contents.program.shared}
    header = json.dumps([results, list(pools)], default=str).encode()
    return [header, *files, *map(index_file.pool_bytes, pools.values())]


def _compiled(
    source: str, vocabulary: Vocabulary, store: Store | None, limits: Limits | None
) -> tuple[index_file.Contents, bool]:
    if limits is None:
        return migration.recompiled(source, vocabulary, store), True
    return compiler.find_or_build(from_data(json.loads(source)), vocabulary, store, limits)


def decoded(reply: Reply, vocabulary: Vocabulary) -> list[Result]:
    """Return the result for each source of a batch. Indexes are checked, as files are."""
    (results, digests), files = json.loads(reply[0]), iter(reply[1:])
    pools = dict(zip(digests, reply[len(reply) - len(digests) :], strict=True))
    return [
        (index_file.decode(next(files), vocabulary, "a worker's index", pools.get), result)
        if isinstance(result, bool)
        else getattr(errors, result[0])(*result[1:])
        for result in results
    ]
