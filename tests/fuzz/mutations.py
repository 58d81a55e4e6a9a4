"""Every way to spoil one field of a JSON value."""

ODD = (None, True, -1, 1.5, 10**30, float("inf"), "", "x\0\ud800", [], [None], {}, {"id": {}})


def spoiled(value):
    """Each copy lacks one field, or has something odd in its place."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            yield from ({**value, key: odd} for odd in (*ODD, *spoiled(inner)))
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            yield from ([*value[:at], odd, *value[at + 1 :]] for odd in (*ODD, *spoiled(inner)))
