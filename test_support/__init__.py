"""Examples and checks that the notebooks, the tests and the benchmarks share. They are not installed."""
