"""`audit`: what looks wrong in a graph, with its tables and its page."""
