"""Reports of results, in six formats, and the command that makes one from a predictions file."""

from fastmetrics.report.output import FORMATS, render, write

__all__ = ["FORMATS", "render", "write"]
