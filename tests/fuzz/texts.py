"""What the fuzzers of regexes and grammars share: damage to a text, a checked walk, the loop."""

import argparse
import collections
import faulthandler
import random
import signal
import traceback
from time import thread_time

import fsm_guide as fg
from tests.naive import BYTES, assert_mask_is_walk, toy_vocabulary

WORDS = toy_vocabulary(
    *["<t>", "ab", "ba", "aa", "a)", ")(", "))", "(a)", "a ", " b", "a\n", "é", b"a\xc3", '"}'],
    special_tokens={"<eos>": 0, "<t>": len(BYTES) + 2},
)
LIMITS = fg.Limits(max_states=20_000, max_seconds=1)
_HANG_SECONDS = 10  # Of processor time.
_ENOUGH_FINDINGS = 100
_FAVOURITES = [token for token, text in enumerate(WORDS.tokens) if text and text[0] in b"ab() \n"]


def damaged(rng, text, pieces):
    """Return `text` after a few cuts, insertions of `pieces` and repeats of its own stretches."""
    for _ in range(rng.choice([1, 1, 1, 2, 2, 4])):
        at = rng.randrange(len(text) + 1)
        stretch = text[rng.randrange(len(text) + 1) :][: rng.randint(1, 12)]
        repeated = stretch * rng.choice([1, 1, 1, 2, 3, 200])
        new = rng.choice(["", repeated, *rng.choices(pieces, k=4)])
        text = text[:at] + new + text[at + rng.choice([0, 0, 1, 1, 5]) :]
    return text


def walk(index, rng, n_steps):
    """Take random tokens, checking each mask. Yield the guide before each of them."""
    guide = index.guide()
    for _ in range(n_steps):
        tokens = [token for token in assert_mask_is_walk(guide) if token]
        yield guide
        if not tokens:
            return
        liked = sorted(set(tokens).intersection(_FAVOURITES))
        guide.advance(rng.choice(liked if liked and rng.random() < 0.8 else tokens))


def run(check, case):
    """Return how a case ended: "compiled", or the name of one of the library's own errors."""
    try:
        check(case)
    except fg.FsmGuideError as error:
        return type(error).__name__
    return "compiled"


def main(make, check):
    """Give `check` the cases that `make` draws until time is up. Return the exit status."""
    parser = argparse.ArgumentParser(epilog="Set NUMBA_BOUNDSCHECK=1 to check every array access.")
    parser.add_argument("--minutes", type=float, default=10, help="of processor time")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, outcomes = random.Random(options.seed), collections.Counter()
    started = case_started = thread_time()

    def watch(*_):
        if thread_time() - case_started > _HANG_SECONDS:
            raise TimeoutError("a hang")

    faulthandler.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGVTALRM, watch)
    signal.setitimer(signal.ITIMER_VIRTUAL, 1, 1)
    while (case_started := thread_time()) - started < 60 * options.minutes:
        if outcomes["finding"] == _ENOUGH_FINDINGS:
            break
        faulthandler.dump_traceback_later(900, exit=True)  # Kernels take no signals.
        case = make(rng)
        try:
            outcomes[run(check, case)] += 1
        except KeyboardInterrupt:
            break
        except Exception:
            outcomes["finding"] += 1
            print(repr(case), traceback.format_exc(-3), sep="\n", flush=True)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(f"{outcomes.total():,} cases in {(thread_time() - started) / 60:.1f} minutes:", end=" ")
    print(f"{outcomes['finding']} findings. {dict(outcomes)}")
    return 1 if outcomes["finding"] else 0
