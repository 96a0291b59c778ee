"""Speed and memory against other libraries. `make bench` runs these and writes the docs."""
