"""Simulated searchers: they use synonyms, plurals and vague words, mistype, and click the wrong picture."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

_EXTRAS = "{}", "{}", "{}", "{}s", "{} icon", "cute {}", "{} clip art", "free {}", "{} png"
_VAGUE = "clip art", "free icon", "cute png", "shapes"


def queries(
    thing: str | None, names: Mapping[str, Sequence[str]], noise: float, random: np.random.Generator
) -> Iterator[tuple[str, int]]:
    """Queries and their clicks for one picture. `names` lists what people call each thing."""
    things = list(names)
    # A misfiled picture turns up under the same wrong thing again and again.
    filed_as = thing if thing and random.random() > noise else things[random.integers(len(things))]
    for _ in range(random.geometric(0.4)):
        meant = filed_as if random.random() > noise / 2 else things[random.integers(len(things))]
        name = names[meant][0] if random.random() < 0.6 else random.choice(names[meant])
        if len(name) > 4 and random.random() < 0.05:
            name = name[0] + name[2] + name[1] + name[3:]
        query = random.choice(_VAGUE) if random.random() < 0.12 else random.choice(_EXTRAS).format(name)
        yield str(query), int(random.geometric(0.3))
