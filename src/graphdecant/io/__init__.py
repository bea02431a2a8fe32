"""Readers, writers and the `.decant` file."""
