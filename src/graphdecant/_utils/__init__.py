"""Errors, types and settings that every other part uses."""
