"""The step front end: a class whose annotated methods are the nodes."""
