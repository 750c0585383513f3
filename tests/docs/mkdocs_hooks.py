"""What the site adds to the pages: the README as its home, fresh figures and docstrings' links."""

import re
from pathlib import Path

from manual_pages import ROOT, draw_figures
from mkdocs.structure.files import File


def on_files(files, config):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    for path, image in draw_figures():
        name = path.relative_to(Path(config.docs_dir).resolve()).as_posix()
        files.get_file_from_path(name).content_bytes = image
    return files


def on_page_content(html, **_):
    """Turn the docstrings' ``:func:`name``` into a link."""
    return re.sub(
        r":(?:func|class|meth):<code>((?:lsfast\.)?([\w.]+))</code>",
        r'<autoref identifier="lsfast.\2" optional><code>\1</code></autoref>',
        html,
    )
