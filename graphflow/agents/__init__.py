"""The agent-tree front end: `Agent`, its flows and its tools, compiled with `GraphBuilder`."""
