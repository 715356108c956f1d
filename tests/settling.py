"""The SETTLE action on a set that is one Python integer: the twin of `kernels/conditions.py`."""

from collections.abc import Sequence

from fsm_guide.tables import layout


class Group:
    """One group of alternatives, read from the code."""

    def __init__(self, code: memoryview | Sequence[int], operand: int) -> None:
        record = code[layout.BITSETS_AT] + operand
        start = record + layout.BITSET_WORDS
        n, n_in_turn = code[start + layout.ROW_WORDS], code[start + layout.N_IN_TURN]
        self._is_ordered, self._in_turn = n_in_turn < 0, (1 << max(n_in_turn, 0)) - 1
        self._lasts, self._scope, *rows = (
            sum((word & 0xFFFFFFFF) << 32 * i for i, word in enumerate(code[at : at + n]))
            for at in range(
                start + layout.GROUP_ROWS, start + code[record + layout.N_BITSET_WORDS], n
            )
        )
        self._alternatives = list(zip(rows[::2], rows[1::2], strict=True))
        self._width = 32 * n

    def settle(self, marked: int, case: int) -> int:
        """Return the set after `case`, which is -1 at the object's start."""
        width, scope, every = self._width, self._scope, (1 << self._width) - 1
        _, clear, offered, chosen, used = (
            marked >> width * i & every for i in range(layout.N_ROWS)
        )
        passed = 0
        if case >= 0:
            passed = _through(self._lasts >> case << case) & every
            first = (self._lasts & (1 << case) - 1).bit_length()
            chosen, used = chosen | 1 << case, used | passed >> first << first
        offered, wall = offered & ~scope, 0
        for allowed, required in self._alternatives:
            if not chosen & scope & ~allowed:
                owed = required & ~used
                wall = max(wall, owed & -owed or every + 1)
                offered |= allowed & ~used & (_through(owed) if self._is_ordered else every)
        clear = (clear | scope) & ~wall
        now = offered & _through(~clear) & ~passed if self._is_ordered else offered
        now &= _through(self._lasts & ~used) | ~self._in_turn
        return sum(
            row << width * i for i, row in enumerate((every & ~now, clear, offered, chosen, used))
        )


def _through(bits: int) -> int:
    """Return all bits up to the lowest of `bits`; for none, every bit."""
    return bits ^ (bits - 1)
