"""The group of each row, as engines take it."""

import numpy as np

from fastmetrics.basics import Array, cached


class Groups:
    """Row i is in group ``codes[i]``, of `count`. Rows stay where they are.

    With `each`, the groups are consecutive stretches of that many rows.
    """

    def __init__(self, count: int, codes: Array | None = None, each: int = 0) -> None:
        self.count, self.each = count, each
        if codes is not None:
            self.__dict__["codes"] = codes

    @cached
    def codes(self) -> Array:
        return np.repeat(np.arange(self.count, dtype=np.int32), self.each)

    @cached
    def sizes(self) -> Array:
        if self.each:
            return np.full(self.count, self.each)
        from fastmetrics.engines.cpu.encoding import count_codes

        return count_codes(self.codes, self.count)
