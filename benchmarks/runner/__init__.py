"""Makes and stores the runs of benchmarks/tables, and writes the manual from them."""
