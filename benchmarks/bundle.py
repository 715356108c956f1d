"""Compiles a folder of schemas into one bundle for Tekken, in several ways, and compares them.

    python -m benchmarks.bundle MASKBENCH_FOLDER

It prints each run's time and digest, and the memory of processes that share the bundle (Linux).
The Dask cluster listens on loopback only. The exit status is 1 if the runs' bytes differ.
"""

import argparse
import contextlib
import hashlib
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

import fsm_guide as fg
from benchmarks.cases import read_folder
from benchmarks.vocabularies import tokenizer_source

RUNS = ("local", "dask", "dask-kill")


def tekken() -> fg.Vocabulary:
    return fg.Vocabulary.from_pretrained(tokenizer_source("tekken"))


@contextlib.contextmanager
def loopback_cluster(n_workers: int) -> Iterator[Any]:
    import dask
    import distributed

    cluster = distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"})  # For a restart.
    with patience, cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@contextlib.contextmanager
def killing_halfway(client: Any) -> Iterator[None]:
    """Kill one worker when half of the scheduler's tasks are done."""
    victim = min(client.run(os.getpid).values())
    ended, killed = threading.Event(), threading.Event()

    def watch() -> None:
        most = 0
        while not ended.wait(0.05):
            left = len(client.cluster.scheduler.tasks)
            most = max(most, left)
            if 0 < left <= most // 2:
                os.kill(victim, signal.SIGKILL)
                killed.set()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
    if not killed.is_set():
        sys.exit("The run ended before a worker could be killed. Use more schemas.")


def use_every_index(path: Path, connection: Any) -> None:
    """Open each index in turn, and fill a mask from it."""
    vocabulary = tekken()
    bundle = fg.Bundle(path, vocabulary)
    for indexes in (list(bundle)[:1], bundle):
        for name in indexes:
            bundle[name].guide().allowed_tokens()
        connection.send(None)
        connection.recv()


def print_memory(path: Path, n_processes: int) -> None:
    context = multiprocessing.get_context("spawn")
    pipes, processes = [], []
    for _ in range(n_processes):
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=use_every_index, args=(path, theirs), daemon=True))
        processes[-1].start()
        theirs.close()
        pipes.append(ours)
    for stage in ("one index", "every index"):
        for pipe in pipes:
            pipe.recv()
        usage = [psutil.Process(process.pid).memory_full_info() for process in processes]
        pss, rss = (sum(getattr(u, kind) for u in usage) / 1e6 for kind in ("pss", "rss"))
        print(f"{n_processes} processes, after {stage}: {pss:,.0f} MB PSS, {rss:,.0f} MB RSS")
        for pipe in pipes:
            pipe.send(None)
    for process in processes:
        process.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, help="take this many schemas, by a hash of the name")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--sharers", type=int, default=8, help="processes that open the bundle")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the bundles")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fg.FsmGuideWarning)
    cases = read_folder(arguments.folder, arguments.count)
    schemas, vocabulary = {case.name: fg.JsonSchema(case.source) for case in cases}, tekken()
    digests = set()
    with tempfile.TemporaryDirectory() as scratch:
        for run in arguments.runs:
            path = Path(arguments.keep or scratch) / f"{run}.bundle"
            path.unlink(missing_ok=True)
            with contextlib.ExitStack() as stack:
                how = {"workers": arguments.workers}
                if run != "local":
                    how = {"executor": stack.enter_context(loopback_cluster(arguments.workers))}
                if run == "dask-kill":
                    stack.enter_context(killing_halfway(how["executor"]))
                started = time.monotonic()
                bundle = fg.compile_many(schemas, vocabulary, output=path, cache=None, **how)
                seconds = time.monotonic() - started
            digests.add(digest := hashlib.sha256(path.read_bytes()).hexdigest())
            print(
                f"{run}: {len(bundle):,} indexes, {len(bundle.refused):,} refused, "
                f"{bundle.nbytes / 1e6:,.1f} MB, {seconds:,.1f} s, SHA-256 {digest[:16]}",
                flush=True,
            )
        if arguments.sharers:
            print_memory(path, arguments.sharers)
    if len(arguments.runs) > 1:
        print("The bytes are identical." if len(digests) == 1 else "The bytes differ.")
    return len(digests) != 1


if __name__ == "__main__":
    sys.exit(main())
