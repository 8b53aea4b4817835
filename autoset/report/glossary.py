"""What the manifest's origins and the rejects' reasons mean, in a reader's words."""

_MEANINGS = {
    "clicked": "Its clicks and its looks agree",
    "relabelled": "Clicked under one class, but it looks like another",
    "rescued": "Clicked under no class, but it looks like one",
    "marked": "You marked it as right",
    "copy": "A copy of another image, which took its clicks",
    "no_class_query": "No query points to a class",
    "rival": "It shows something that is not on the class list",
    "unlike_any_class": "It looks like none of the classes",
    "low_confidence": "Its confidence is below the cut",
    "two_classes": "It shows two of the classes",
    "over_cap": "Its class has reached its cap",
    "test_leak": "It was a test image, and has a copy or a twin in another split",
    "excluded": "A word that its class excludes, or its description, rules it out",
    "marked_wrong": "You marked it as wrong",
    "no_features": "The given features have no row for it",
}


def meaning(outcome: str) -> str:
    """An outcome is an origin or a reason. The many other reasons all come from the image readers."""
    return _MEANINGS.get(outcome, "Its file could not be read")
