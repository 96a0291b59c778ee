"""The `fastmetrics` command, and reading files for it."""
