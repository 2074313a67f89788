"""Tools: what a model can call, and the nodes that each kind becomes."""
