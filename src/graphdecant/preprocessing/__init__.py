"""From a graph as given to what a method may learn from."""
