"""The `graphflow` command. `app.py` lists its commands."""

from graphflow.cli.app import app, main

__all__ = ["app", "main"]
