"""Runs flows in sessions: `Runner`, results, streams, waiting and resuming."""
