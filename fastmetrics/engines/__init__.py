"""Engines: the loops over rows that fill states. They know no metric names."""
