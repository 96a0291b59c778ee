"""The metrics, by family. Each one's signature, checks, state and formula stand together."""
