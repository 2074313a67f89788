"""What a node can have injected, by annotating a parameter with its type."""
