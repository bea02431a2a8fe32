"""Linear classifiers on smoothed features: the cheap stand-ins that guide each choice."""
