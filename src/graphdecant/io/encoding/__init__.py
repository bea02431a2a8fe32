"""How a node table's columns become features, fitted once and saved with a result."""
