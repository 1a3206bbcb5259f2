"""A margin narrows with the root of the number of looks, so the later ones add little."""

_ENOUGH_LOOKS, _MOST_THINNING = 100, 3


def thinning(looks: int) -> float:
    """By how much to lengthen the pause after so many."""
    return min(max(looks / _ENOUGH_LOOKS, 1), _MOST_THINNING)
