"""The methods that the benchmarks compare against."""
