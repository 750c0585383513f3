"""Read the docstrings for the reference as they are meant."""

import itertools
import re

import griffe


class Docstrings(griffe.Extension):
    def on_object(self, *, obj, **_):
        if obj.docstring is None:
            return

        def link(match):
            name = match[1].removeprefix("lsfast.")
            home = "lsfast.linalg" if name in obj.package["linalg"].exports else "lsfast"
            return f"[`{match[1]}`][{home}.{name}]"

        obj.docstring.value = re.sub(r":(?:func|class):`([\w.]+)`", link, obj.docstring.value)
        for section in obj.docstring.parsed:
            if section.kind is griffe.DocstringSectionKind.parameters:
                # Griffe repeats "a, b" as two entries, both with the type and the default of a.
                groups = itertools.groupby(section.value, lambda entry: entry.description)
                section.value = [
                    griffe.DocstringParameter(", ".join(e.name for e in group), description=text)
                    for text, group in groups
                ]
