"""Bit sets and hashing, for kernels."""

from fsm_guide.native.kernel import Words, inline, popcount, subroutine


@inline
def get_bit(words: Words, start: int, bit: int) -> int:
    """Return one bit of the set that begins at `words[start]`."""
    return (words[start + (bit >> 5)] >> (bit & 31)) & 1


@inline
def set_bit(words: Words, start: int, bit: int) -> None:
    words[start + (bit >> 5)] |= 1 << (bit & 31)


@inline
def flip_bit(words: Words, start: int, bit: int) -> None:
    words[start + (bit >> 5)] ^= 1 << (bit & 31)


@inline
def lowest_bit(bits: int) -> int:
    """Return the position of the lowest bit that is set."""
    return popcount((bits & -bits) - 1)


@inline
def mix(digest: int, value: int) -> int:
    """Fold `value` into a 64-bit hash."""
    digest = (digest ^ value) * -0x61C8864680B583EB
    return digest ^ ((digest >> 32) & 0xFFFFFFFF)


@subroutine
def find_equal(slots: Words, words: Words, start: int, n: int) -> int:
    """Return the slot that lists a run equal to `words[start : start + n]`, else a free one.

    `slots` is an open-addressed table of starts (0: free), never full, whose size is a power
    of two. A run must begin with a word that fixes its length.
    """
    digest = 0
    for i in range(n):
        digest = digest * 0x01000193 + words[start + i]
    slot = mix(digest, n) & (len(slots) - 1)
    while slots[slot]:
        other = slots[slot]
        i = 0
        while i < n and words[other + i] == words[start + i]:
            i += 1
        if i == n:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot
