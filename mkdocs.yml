site_name: bayescat
theme:
  name: material
  font: false
nav:
  - index.md
  - data.md
  - models.md
  - category-models.md
  - reward-models.md
  - reaction-times.md
  - fitting.md
  - formulas.md
  - comparing-models.md
  - reports.md
  - simulation.md
  - recovery.md
  - writing-a-model.md
  - stimuli.md
  - command-line.md
  - from-hbayesdm.md
  - performance.md
  - correctness.md
  - architecture.md
  - reference.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
