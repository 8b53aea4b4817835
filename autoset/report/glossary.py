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
    "missing": "No image has its ID",
    "ambiguous_id": "Several different files have its ID",
    "bad_name": "Its file name is not UTF-8",
    "outside_root": "Its path leads out of the folder of images",
    "no_permission": "Its file may not be read",
    "changed": "Its file changed after it was listed",
    "empty": "Its file is empty",
    "not_an_image": "Its file is in no image format that autoset reads",
    "unsupported": "Its archive is encrypted, or packed in a way that autoset cannot undo",
    "truncated": "Its file is cut short",
    "corrupt": "Its file is damaged",
    "too_large": "It is over the limit on bytes or pixels",
    "bad_url": "Its URL is not a valid web address",
    "private_address": "Its URL leads to a private network",
    "disallowed": "Its site asks not to be crawled",
    "download_failed": "It could not be downloaded",
    "not_downloaded": "It has not been downloaded",
}


def meaning(outcome: str) -> str:
    """An outcome is an origin or a reason."""
    return _MEANINGS.get(outcome, "Its file could not be read")
