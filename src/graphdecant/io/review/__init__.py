"""The marks that a reviewer puts on the tables of an audit."""
