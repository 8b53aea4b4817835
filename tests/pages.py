"""The examples in the README and the manual."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [token.content for token in tokens if token.info == language and "autoset" in token.content]
