"""Holding real replies to the types that the command table declares for them."""

import msgspec

from tmfs.commands.table import COMMANDS


def check(name, data, *, more_fields=False):
    """Fails on a field that is missing, of the wrong type or, without `more_fields`, undeclared."""
    problems = []
    for declared in COMMANDS[name].reply_types():
        try:
            known = msgspec.convert(data, declared)
        except msgspec.ValidationError as error:
            problems.append(f"{declared.__name__}: {error}")
            continue
        # Converting drops the fields that the type lacks.
        if more_fields or known == data:
            return data
        undeclared = [key for key in data if key not in known or known[key] != data[key]]
        problems.append(f"{declared.__name__}: there are undeclared fields in {undeclared}")
    raise AssertionError(f"The reply of `{name}` does not fit its type. {problems}")
