"""Fuzzes the readers of index files and bundles, and runs guides on what they let through.

    NUMBA_BOUNDSCHECK=1 python tests/fuzz/index_file.py --seconds 600

A finding is an exception that is not the library's, a crash or a hang. `--seed N --seconds 0`
repeats one.
"""

import argparse
import faulthandler
import random
import struct
import sys
import time
import traceback
import zlib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from time import thread_time

import forgery

import fsm_guide as fg
from fsm_guide.bundle import from_bytes
from fsm_guide.native import library
from fsm_guide.storage import index_file

PATIENCE = 120  # Seconds for one input.


def try_bundle(data, vocabulary, seed):
    """Change the catalogue, repair its checksum, and use whatever opens."""
    rng, data = random.Random(seed), bytearray(data)
    (size,) = struct.unpack_from("<Q", data, 16)
    for _ in range(rng.choice([1, 1, 2, 3])):
        data[24 + rng.randrange(size)] = rng.choice(b'0123456789abcdef-."[]{},: ')
    struct.pack_into("<I", data, 12, zlib.crc32(data[24 : 24 + size]))
    try:
        bundle = from_bytes(bytes(data), vocabulary)
        repr(bundle)
        for index in bundle.values():
            index.guide().allowed_tokens()
    except fg.IndexFileError:
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60, help="of processor time")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    arguments = parser.parse_args()
    library.load()
    vocabulary = forgery.vocabulary()
    constraints = forgery.constraints() | forgery.constraints_of_version_2()
    bundle = fg.compile_many(constraints, vocabulary, cache=None)
    files = [index_file.encode(index._contents) for index in bundle.values()]
    faulthandler.enable()
    seed, n_opened, findings, start = arguments.seed, 0, 0, thread_time()
    while seed == arguments.seed or thread_time() - start < arguments.seconds:
        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        started = time.thread_time()
        try:
            if seed % 25 == 24:
                n_opened += try_bundle(bundle._file.data, vocabulary, seed)
            else:
                n_opened += forgery.try_forgery(files[seed % len(files)], vocabulary, seed)
        except KeyboardInterrupt:
            break
        except Exception:
            findings += 1
            print(f"seed {seed}:\n{traceback.format_exc(-3)}", flush=True)
        if time.thread_time() - started > 10:
            print(f"seed {seed} is slow", flush=True)
        seed += 1
        if seed % 1000 == 0:
            print(f"at seed {seed}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(f"{seed - arguments.seed:,} inputs, {n_opened:,} opened, {findings} findings")
    print(f"{thread_time() - start:.0f} s of processor time")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
