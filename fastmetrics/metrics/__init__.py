"""The public metrics, by family: each checks its options, fills a state and applies a formula."""
