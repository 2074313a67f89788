"""Runs on many machines: Temporal says who works on which run and when, and PostgreSQL keeps the journals."""

from graphflow.errors import needs_extra

with needs_extra("temporal", "Running on Temporal"):
    from graphflow.distributed.queue import QueueError
    from graphflow.distributed.worker import Worker

__all__ = ["QueueError", "Worker"]
