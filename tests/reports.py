"""Writing a dataset's report again without building it again, and reading what a report holds."""

import json
import re

import pandas as pd

from autoset import BuiltDataset
from autoset.report import page


def rewrite(built, folder, marks=(), **record):
    """The report of `built` in `folder`, as if run.json had the fields `record`."""
    page.write(BuiltDataset(built, BuiltDataset(built).run | record), str(folder), marks)
    if not (folder / "images").exists():
        (folder / "images").symlink_to(built / "images")
    return folder


def read(out):
    """The page's data, and the images of all its classes, with the class as `listed`."""
    text = (out / "report.html").read_text()
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])

    def columns(part):
        return json.loads((out / part).read_text().partition("=")[2])["images"] if type(part) is str else part

    parts = [
        pd.DataFrame(columns(part)).assign(listed=entry["name"])
        for entry in data["classes"]
        for part in entry["parts"]
    ]
    return data, pd.concat(parts).set_index("image_id") if parts else None
