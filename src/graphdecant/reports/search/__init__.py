"""The search for the best of many networks: its rounds, its table and its page."""
