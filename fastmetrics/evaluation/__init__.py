"""Many metrics, models and groups at once: in memory, as a stream, or on Dask."""
