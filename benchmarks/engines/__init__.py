"""The engines that can be measured. None is imported until a worker needs it."""

import importlib
import importlib.metadata
import importlib.util
from typing import NamedTuple

from benchmarks.engines.base import Engine

OURS = "fsm_guide"
LAZY = "lazy-trie"  # The same engine without precompiling, so it gets the whole sample.


class Entry(NamedTuple):
    module: str  # Under benchmarks.engines.
    class_name: str
    package: str  # Without it, the engine is missing.
    is_slow: bool = False  # Then it runs apart from the others, and may get a smaller sample.
    takes_smallest: bool = False  # It would time out on most cases, so it starts with these.


ENGINES = {
    OURS: Entry("ours", "FsmGuide", "fsm_guide"),
    "llguidance": Entry("peer_llguidance", "Llguidance", "llguidance"),
    "glrmask": Entry("peer_glrmask", "Glrmask", "glrmask"),
    "xgrammar": Entry("peer_xgrammar", "Xgrammar", "xgrammar", is_slow=True),
    "xgrammar-dynamic": Entry("peer_xgrammar", "DynamicXgrammar", "xgrammar", is_slow=True),
    "outlines-core": Entry("peer_outlines", "OutlinesCore", "outlines_core", True, True),
    LAZY: Entry("lazy_trie", "LazyTrie", "fsm_guide", is_slow=True),
    "classic": Entry("classic", "Classic", "interegular", True, True),
}


def version(name: str) -> str | None:
    """Return the version of an engine's package, or None if the engine is missing."""
    entry = ENGINES[name]
    if all(map(importlib.util.find_spec, (entry.package, f"{__name__}.{entry.module}"))):
        return importlib.metadata.version(entry.package)
    return None


def engine_class(name: str) -> type[Engine]:
    entry = ENGINES[name]
    found: type[Engine] = getattr(
        importlib.import_module(f"{__name__}.{entry.module}"), entry.class_name
    )
    return found
