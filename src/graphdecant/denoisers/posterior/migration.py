"""States that earlier versions stored, in today's terms."""

from graphdecant._utils.types import State


def migrated(state: State) -> State:
    """Version 0.1 listed faint edges and all feature neighbours, and so had a second setting for
    layers without weights."""
    if "dial" not in state:
        return state
    trust, old = state["trust"] | {"refits": False}, state["dial"]
    trust["encoder"] = trust.pop("lens")
    limits = {"min_trust": 0.0, "min_belief": 0.02, "min_degree": None, "min_agreement": 0.0}
    gain = float(old["gain"] >= 0.1)
    return {
        "trust": trust,
        "weighting": old | limits,
        "unweighted": {"gain": gain, "neighbours": 0.0, "given": 0.0, "min_belief": 0.35},
    }
