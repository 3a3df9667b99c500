"""Ground atoms and cycles, as answers and messages show them."""

from collections.abc import Sequence

from pdatalog.common.values import Value, spell

# Members. A longer cycle loses its middle, so that a message stays readable.
_LONGEST_CYCLE_SHOWN = 12


def spell_atom(name: str, values: Sequence[Value]) -> str:
    return spell(name) + (f"({','.join(map(spell, values))})" if values else "")


def spell_cycle(names: Sequence[str]) -> str:
    half = _LONGEST_CYCLE_SHOWN // 2
    shown = [*names[:half], "...", *names[-half:]] if len(names) > _LONGEST_CYCLE_SHOWN else names
    return " -> ".join([*shown, names[0]])
