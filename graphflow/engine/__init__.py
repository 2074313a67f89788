"""Runs a graph: a pure machine that follows journal records, and the asyncio scheduler around it."""
