"""`audit` and `evaluate`, with their tables and pages."""
