"""States: what a metric needs to know about the rows, and how to fill and merge it."""
