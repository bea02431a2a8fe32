"""`evaluate`: what a condensed graph is worth, with its tables and its page."""
