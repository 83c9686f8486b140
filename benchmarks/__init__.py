"""Benchmarks. They measure ratios side by side, and are no part of the tests."""
