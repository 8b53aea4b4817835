"""Which words may be plurals or typos of which others, judged by letters and counts alone."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping

from rapidfuzz.distance import OSA

MAX_WORDS = 40_000
"""Only this many of the commonest words are learned, and can have typos."""
_SHORTEST_COMPOUND = 6
_LONGEST = 40
"""Letters in a word that can have a typo. The cost of looking for one grows with the square of this."""
_MOST_ALIKE = 64
"""Only the commonest words that share a deletion are compared. With thousands of letters, many may."""


def respellings(counts: Mapping[str, int], named: Collection[str]) -> dict[str, str]:
    """Map a word to the commoner word that it seems to mean. The words in `named` are never respelled.

    `counts` runs from the commonest word to the rarest.
    """
    meant = {form: word for word in sorted(named) for form in other_numbers(word) if form not in named}
    by_deletion = defaultdict[str, list[str]](list)
    targets = set(named)

    def admit(word: str) -> None:
        targets.add(word)
        # One edit turns a short word or a code into another.
        if 4 <= len(word) <= _LONGEST and word.isalpha():
            for shorter in _deletions(word):
                if len(by_deletion[shorter]) < _MOST_ALIKE:
                    by_deletion[shorter].append(word)

    for word in sorted(named):
        admit(word)
    for word, count in counts.items():
        if word in named or word in meant or not word.isalpha() or len(word) > _LONGEST:
            continue
        near = [form for form in other_numbers(word) if form in targets] or [
            target
            for shorter in _deletions(word)
            for target in by_deletion.get(shorter, ())
            if 2 * count <= counts.get(target, 0) and OSA.distance(word, target) == 1
        ]
        if near:
            meant[word] = max(near, key=lambda target: (target in named, counts.get(target, 0), target))
        elif len(targets) < MAX_WORDS:
            admit(word)
    return meant


def other_spacings(term: str, typed: Container[str]) -> Iterator[str]:
    """The `typed` forms of `term` with a space less or more, such as "tshirt" and "sweat shirt"."""

    def is_typed(word: str) -> bool:
        return word in typed or any(form in typed for form in other_numbers(word))

    words = term.split()
    for n, word in enumerate(words):
        if n and is_typed(joined := words[n - 1] + word):
            yield " ".join([*words[: n - 1], joined, *words[n + 1 :]])
        for at in range(1, len(word) - 2) if _SHORTEST_COMPOUND <= len(word) <= _LONGEST else ():
            if word[:at] in typed and is_typed(word[at:]):
                yield " ".join([*words[:n], word[:at], word[at:], *words[n + 1 :]])


def _deletions(word: str) -> set[str]:
    """Two words one edit apart share one of these."""
    return {word, *(word[:at] + word[at + 1 :] for at in range(len(word)))}


def other_numbers(word: str) -> Iterator[str]:
    """Plurals in -s need no count to back them, since a class may be named in the form nobody types."""
    for singular, plural in ("", "s"), ("", "es"), ("y", "ies"):
        if len(word) >= 3 and word.isalpha() and word.endswith(singular):
            yield word.removesuffix(singular) + plural
        if len(word) >= 3 + len(plural) and word.endswith(plural):
            yield word.removesuffix(plural) + singular
