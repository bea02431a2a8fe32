"""Tables in several files, read a batch at a time."""
