"""Turns what users pass into plain arrays, or says why it cannot."""
