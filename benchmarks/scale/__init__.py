"""Times each feature at a size and at ten times that size: python -m benchmarks.scale [NAME_OR_PREFIX ...]"""
