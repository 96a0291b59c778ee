"""The group of each row, as engines take it."""

import numpy as np

from fastmetrics.basics import Array, cached


class Groups:
    """Row i is in group ``codes[i]``, of `count`. Rows stay where they are.

    With `each`, the groups are consecutive stretches of that many rows.
    """

    def __init__(
        self, count: int, codes: Array | None = None, each: int = 0, sizes: Array | None = None
    ) -> None:
        self.count, self.each = count, each
        known = {"codes": codes, "sizes": sizes}
        self.__dict__.update((name, array) for name, array in known.items() if array is not None)

    @cached
    def codes(self) -> Array:
        return np.repeat(np.arange(self.count, dtype=np.int32), self.each)

    @cached
    def sizes(self) -> Array:
        if self.each:
            return np.full(self.count, self.each)
        from fastmetrics.engines.cpu.encoding import count_codes

        return count_codes(self.codes, self.count)
