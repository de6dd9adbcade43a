"""The paper's tables, and the benchmarks."""
