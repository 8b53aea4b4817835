"""YAML that people type: configs and class lists."""

from typing import Any

import yaml

from autoset.errors import UserError
from autoset.storage import text


class _Strict(yaml.BaseLoader):
    """Keeps every scalar as text, and refuses a repeated key, which PyYAML would let replace the first."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for name, _ in node.value:
            if str(name.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{name.value!r} appears twice", problem_mark=name.start_mark
                )
            seen.add(str(name.value))
        return node


def read(path: str, typed: bool) -> Any:
    """Unless `typed`, every value is text, so that `no`, `null` and `007` are names."""
    # Text copied from a web page has no-break spaces, and to YAML `name:<no-break space>cat` is one word.
    content = text.whole(path).replace("\xa0", " ")
    try:
        tree = yaml.load(content, _Strict)
        return yaml.safe_load(content) if typed else tree
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        line = "".join(content.splitlines()[number : number + 1])
        raise UserError(
            f"Line {number + 1} of {path} is not valid YAML: {line[:200]!r}. {_cause(error, line)}"
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None


def _cause(error: yaml.MarkedYAMLError, line: str) -> str:
    if "\t" in line:
        return "YAML allows no tabs there. Use spaces."
    if line.startswith("```"):
        return "Remove the lines of backticks."
    return f"The parser says: {error.problem}."
