"""Compiled loops and the runtime under them. Kernels know no metric names."""
