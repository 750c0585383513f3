site_name: lsfast
site_description: Fast least squares multivariate analysis
use_directory_urls: false # The built site also opens from a folder.

theme:
  name: material
  font: false # Web fonts would need the network.
  features: [content.code.copy, navigation.footer, toc.integrate]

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
            extensions: [tests/docs/griffe_docstrings.py]
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Home: index.md
  - install.md
  - Methods:
      - methods/parafac.md
      - methods/parafac2.md
      - methods/tucker.md
      - methods/indscal.md
      - methods/nmf.md
      - methods/regression.md
      - methods/pca.md
      - methods/singular-weight-pca.md
      - methods/cca.md
      - methods/redundancy.md
      - methods/homogeneity.md
      - methods/correlations.md
      - methods/minres.md
      - methods/mrfa.md
      - methods/sca.md
      - methods/rotation.md
      - methods/procrustes.md
  - Working with them:
      - data.md
      - sparse.md
      - options.md
      - choosing.md
      - intervals.md
      - monitoring.md
      - plots.md
      - results.md
      - sklearn.md
      - scale.md
  - The framework:
      - framework.md
      - new-method.md
  - from-tensorly.md
  - from-r.md
  - Reference:
      - reference/functions.md
      - reference/results.md
      - reference/linalg.md
      - reference/plot.md
      - reference/sklearn.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/survey.md
      - benchmarks/multiway.md
      - benchmarks/sparse.md
      - benchmarks/production.md
      - benchmarks/parafac2.md
      - benchmarks/tables.md
      - benchmarks/factors.md
      - benchmarks/scale.md
  - architecture.md
