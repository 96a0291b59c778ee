"""The CPU engine: Numba kernels, and the code that spreads them over threads."""
