"""`compile_many`: takes what it can from the last bundle and the cache, and compiles the rest."""

import collections
import contextlib
import dataclasses
import io
import os
import tempfile
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import IO, Any, TypeAlias

from fsm_guide._util.paths import checked_path, file_errors, write_whole
from fsm_guide.bundle import Bundle, from_bytes, open_file
from fsm_guide.constraints.base import Constraint, check_constraint, source_of
from fsm_guide.errors import FsmGuideWarning, IndexFileError, UsageError
from fsm_guide.limits import DEFAULT_LIMITS, Limits, check_limits
from fsm_guide.storage import cached, index_file
from fsm_guide.storage.bundle_file import BundleFile, BundleWriter, Refusal, key_of
from fsm_guide.storage.mask_keys import mask_key
from fsm_guide.storage.store import DEFAULT_CACHE, CacheLocation, Store, open_store
from fsm_guide.vocabulary.vocabulary import Vocabulary, check_vocabulary
from fsm_guide.workers.batches import Outcome, Runner
from fsm_guide.workers.progress import progress_bar

Entries: TypeAlias = Mapping[str, Constraint | Refusal]  # A `Refusal` is an unreadable input.


def compile_many(
    constraints: Mapping[str, Constraint] | Iterable[Constraint],
    vocabulary: Vocabulary,
    *,
    output: str | os.PathLike[str] | None = None,
    executor: Any = None,
    workers: int | None = None,
    cache: CacheLocation = DEFAULT_CACHE,
    limits: Limits | None = None,
    progress: bool = True,
    partial: bool = False,
) -> Bundle:
    """Compile constraints, by name, into a bundle. Those of a list are named "0", "1" and so on.

    The bundle is written to `output`, whose earlier contents are used again where they still hold;
    by default it stays in memory. What cannot be compiled is listed in `bundle.refused`, with one
    warning. An existing `output` is then left as it was, unless `partial` allows replacing it.

    The work is done by at most `workers` new processes, or by `executor`: a Dask `Client` or a
    `concurrent.futures.Executor`. `progress` shows a bar on a terminal.
    """
    if isinstance(constraints, str | bytes) or not isinstance(constraints, Iterable):
        raise UsageError(
            f"constraints is a {type(constraints).__name__}, but must be a dict or a list of them"
        )
    if not isinstance(constraints, Mapping):
        constraints = {str(i): constraint for i, constraint in enumerate(constraints)}
    for name, constraint in constraints.items():
        if not isinstance(name, str):
            raise UsageError(f"the name {name!r} is a {type(name).__name__}, but must be a str")
        check_constraint(constraint, f"constraints[{name!r}]")
    check_vocabulary(vocabulary)
    check_limits(limits)
    if type(partial) is not bool:
        raise UsageError(f"partial is {partial!r}, but must be True or False")
    job = Job(constraints, vocabulary, limits or DEFAULT_LIMITS)
    path = None if output is None else checked_path(output)
    bundle = job.run(path, executor, workers, cache, progress, partial)
    kept = f". {path} is left as it was; partial=True would replace it" if job.kept_old else ""
    if bundle.refused:
        message = f"Refused: {listed(bundle.refused)}; bundle.refused says why{kept}."
        warnings.warn(message, FsmGuideWarning, stacklevel=2)
    job.give_warnings()
    return bundle


def listed(names: Iterable[str], most: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    names = sorted(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


class Job:
    """One bundle to make or to check. Equal constraints are compiled and stored once."""

    def __init__(self, entries: Entries, vocabulary: Vocabulary, limits: Limits) -> None:
        self._vocabulary, self._limits = vocabulary, limits
        self._settings = {name: float(n) for name, n in dataclasses.asdict(limits).items()}
        self._keys = {
            name: key_of(ascii(entry.message) if isinstance(entry, Refusal) else source_of(entry))
            for name, entry in entries.items()
        }
        self._entries = {self._keys[name]: entry for name, entry in entries.items()}
        # The rest is filled in by `run`.
        self._narrowed: list[str] = []  # The names whose indexes leave out some valid output.
        self._ignoring: list[str] = []  # The names whose constraints have a part with no effect.
        self.origins = collections.Counter[str]()  # Of names: "unchanged", "cached", "compiled".
        self.kept_old = False  # Whether refusals kept it from replacing an existing file.

    def differences(self, path: str) -> list[str]:
        """Say how the bundle at `path` differs from what `run` would write. Compiles nothing."""
        old = open_file(path)
        if old.fingerprint != self._vocabulary.fingerprint:
            return ["it is for another vocabulary"]
        old.verify(self._vocabulary)
        found = []
        if old.compiler != cached.compiler_version():
            found.append("another release of fsm-guide or of Python made it")
        if old.limits != self._settings:
            found.append("it was made with other limits")
        for name in sorted(old.keys.keys() | self._keys.keys()):
            before, now = old.keys.get(name), self._keys.get(name)
            if before != now:
                found.append(
                    f"{name} is {'changed' if before and now else 'new' if now else 'gone'}"
                )
            elif now in old.refusals and not old.refusals[now].is_final:
                found.append(f"{name} was not finished")
        return found

    def run(
        self,
        path: str | None,
        executor: Any,
        workers: int | None,
        cache: CacheLocation,
        progress: bool,
        partial: bool,
    ) -> Bundle:
        runner, store = Runner(executor, workers), open_store(cache)
        names = collections.defaultdict(list)
        for name, key in self._keys.items():
            names[key].append(name)
        with _spool(path) as spool:
            writer = BundleWriter(self._vocabulary, spool)
            old = self._previous(path)
            outcomes = self._outcomes(old, store, runner)
            bar = progress_bar("compiling", len(self._keys), progress)
            with contextlib.closing(outcomes), bar as advance:
                for key, outcome, origin in outcomes:
                    writer.add(key, outcome)
                    advance(len(names[key]))
                    entry = self._entries[key]
                    if not isinstance(outcome, Refusal) and not isinstance(entry, Refusal):
                        known = old.mask_keys.get(key) if old else None
                        writer.mask_keys[key] = known or mask_key(entry)
                        self.origins[origin] += len(names[key])
                        self._narrowed += names[key] if outcome.narrowed else ()
                        self._ignoring += names[key] if outcome.ignored else ()
            chunks = writer.chunks(self._keys, cached.compiler_version(), self._settings)
            if path and writer.refusals and not partial:
                self.kept_old = os.path.exists(path) and os.path.getsize(path) > 0
            if path is None or self.kept_old:
                return from_bytes(b"".join(chunks), self._vocabulary)
            write_whole(path, chunks, read_only=True)
        return Bundle(path, self._vocabulary)

    def give_warnings(self) -> None:
        """Sum up the warnings that `compile` would have given for each name."""
        for problem, names in (
            ("Some valid output is left out", self._narrowed),
            ("A misspelt keyword, or a rule that derives nothing, has no effect", self._ignoring),
        ):
            if names:
                message = f"{problem}: {listed(names)}; compile one alone to see what and where."
                warnings.warn(message, FsmGuideWarning, stacklevel=3)

    def _previous(self, path: str | None) -> BundleFile | None:
        """Return the bundle that is about to be replaced, if its indexes can be used again."""
        if path is None or not os.path.exists(path):
            return None
        if index_file.magic_of(path) not in (b"", index_file.MAGIC, index_file.BUNDLE_MAGIC):
            raise UsageError(f"{path} is not a bundle, so it is kept. Delete it, or name another.")
        with contextlib.suppress(IndexFileError):
            old = open_file(path)
            if old.compiler == cached.compiler_version():
                return old if old.fingerprint == self._vocabulary.fingerprint else None
        return None

    def _outcomes(
        self, old: BundleFile | None, store: Store | None, runner: Runner
    ) -> Generator[tuple[str, Outcome, str], None, None]:
        """Yield each key, its outcome, and where that came from."""
        missing = []
        for key, entry in self._entries.items():
            if isinstance(entry, Refusal):
                yield key, entry, "unchanged"
            elif old and (kept := self._kept(old, key)):
                yield key, kept, "unchanged"
            elif store and (
                found := cached.fetch(store, source_of(entry), self._vocabulary, self._limits)
            ):
                yield key, found, "cached"
            else:
                missing.append(source_of(entry))
        if not missing:
            return
        with contextlib.closing(runner.run(missing, self._vocabulary, self._limits)) as compiled:
            for source, outcome in compiled:
                if store and not isinstance(outcome, Refusal):
                    cached.keep(store, outcome, self._limits)  # In case this run is cut off.
                yield key_of(source), outcome, "compiled"

    def _kept(self, old: BundleFile, key: str) -> Outcome | None:
        if refusal := old.refusals.get(key):
            return refusal if refusal.is_final and old.limits == self._settings else None
        try:
            kept = old.read(key, self._vocabulary) if key in old else None
        except IndexFileError:
            return None
        return None if kept and kept.n_lazy_states and old.limits != self._settings else kept


@contextlib.contextmanager
def _spool(path: str | None) -> Iterator[IO[bytes]]:
    """Open a temporary file for indexes. It lies beside `path`, so a bad folder fails early."""
    if path is None:
        yield io.BytesIO()
        return
    folder = os.path.dirname(os.path.realpath(path))
    with file_errors("write", path), tempfile.TemporaryFile(dir=folder) as spool:
        yield spool
