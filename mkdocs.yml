site_name: ppa-rs
strict: true
use_directory_urls: false
theme:
  name: material
  font: false
nav:
  - Recipes: recipes.md
  - Overview: index.md
  - Fitting: fitting.md
  - Input: input.md
  - Time series: time-series.md
  - VAR models: var.md
  - Granger causality: granger.md
  - Streams and stacks: streams.md
  - Many views: views.md
  - Sparse pairs: sparse.md
  - Non-Gaussian data: non-gaussian.md
  - Inference: inference.md
  - Calibration: calibration.md
  - Pictures: pictures.md
  - Other tools: ecosystem.md
  - Migrating: migrating.md
  - Method: method.md
  - Accuracy and limits: accuracy.md
  - Performance: performance.md
  - Architecture: architecture.md
  - API reference: reference.md
validation:
  links:
    absolute_links: warn
    anchors: warn
    unrecognized_links: warn
  nav:
    omitted_files: warn
markdown_extensions:
  - l2m4m:LaTeX2MathMLExtension # Formulas become MathML, so the site needs no script to show them.
  - pymdownx.highlight
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
            filters: ["!^_"]
            separate_signature: true
            show_root_heading: true
            show_source: false
            inherited_members: true
            merge_init_into_class: true
