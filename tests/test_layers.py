"""Imports point one way, in the order that docs/architecture.md gives."""

import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def layers():
    """From the top down, one name for each file or folder of the package."""
    table = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("## Layout")[1].split("##")[0]
    cells = "".join(re.findall(r"(?m)^\| (`[^|]*)", table))
    return re.findall(r"`(\w+)(?:/|\.py)`", cells)


def test_each_part_imports_only_those_below_it():
    order = ["__main__", "__init__", *layers()]
    for path in (ROOT / "autoset").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("autoset"):
                for name in node.names:
                    used = f"{node.module}.{name.name}".split(".")[1]
                    assert order.index(used) >= order.index(own), f"{path} imports {used}"


def test_looking_into_a_dataset_loads_neither_torch_nor_beam(built):
    calls = "a.search(d, 'lemon'); a.words(d, 'lemon'); a.explain(d, 'img005')"
    loaded = "print(*{'torch', 'apache_beam'} & sys.modules.keys())"
    code = f"import sys, autoset as a; d = sys.argv[1]; {calls}; {loaded}"
    assert subprocess.check_output([sys.executable, "-c", code, built], text=True).strip() == ""
