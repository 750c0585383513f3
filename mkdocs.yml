site_name: lsfast
site_description: Fast least squares multivariate analysis
use_directory_urls: false # The built site also opens from a folder.

theme:
  name: material
  font: false # Web fonts would need the network.
  features: [content.code.copy, navigation.footer]

hooks: [tests/docs/mkdocs_hooks.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
