"""From a long table of results to ranks, intervals and ties."""
