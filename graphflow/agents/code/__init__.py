"""Code executors: where the code that a model writes is run."""
