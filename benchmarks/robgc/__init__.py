"""The experiments of the RobGC paper (docs/robgc.md)."""
