"""--source-template: a source made of a row's fields."""

import re
from collections.abc import Mapping

from summarize.runtime.errors import UserError

# Not `str.format`, which would look up attributes and items.
_SPECIAL = re.compile(r"\{\{|\}\}|\\n|\{([^{}]+)\}|[{}]")
_LITERAL = {"{{": "{", "}}": "}", r"\n": "\n"}
_EXAMPLE = 'Write a field as in "{title}: {text}", and a brace itself twice.'


class Template:
    """Text in which {name} stands for the field of that name, and \\n for a line break."""

    def __init__(self, text: str) -> None:
        self.text, found = text, list(_SPECIAL.finditer(text))
        self.fields = tuple(dict.fromkeys(match[1] for match in found if match[1]))
        if any(match[0] in ("{", "}") for match in found):
            raise UserError(f"--source-template {text!r} has a brace with no partner. {_EXAMPLE}")
        if not self.fields:
            raise UserError(f"--source-template {text!r} names no field. {_EXAMPLE}")

    def could_give(self, source: str) -> bool:
        """Whether a text has the template's own words and signs, in their order."""
        at = 0
        for word in self.fill(dict.fromkeys(self.fields, " ")).split():
            if (at := source.find(word, at)) < 0:
                return False
        return True

    def fill(self, texts: Mapping[str, str]) -> str:
        """The source, given a text for each field. It is blank if they all are."""
        if not any(texts.values()):
            return ""
        return _SPECIAL.sub(lambda m: texts[m[1]] if m[1] else _LITERAL[m[0]], self.text).strip()
