"""Where denoisers and condensers meet: `condense`, the alternation and its result."""
