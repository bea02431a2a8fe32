"""Node classifiers, one a file, and the one trainer that fits them all."""
