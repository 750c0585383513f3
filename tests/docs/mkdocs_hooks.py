"""What the site adds to the pages: the README as its home, and fresh figures."""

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
