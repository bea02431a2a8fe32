"""Node and edge tables, from files or frames, to a graph. Importing these modules loads Polars."""
