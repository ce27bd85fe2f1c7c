site_name: deviance
site_description: Generalized linear models for Python and the shell

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

validation:
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            filters: ["!^_"]

nav:
  - Start:
      - index.md
      - tutorial.md
      - which-family.md
      - examples.md
      - from-r.md
  - Fitting:
      - files.md
      - command-line.md
      - formulas.md
      - families.md
      - random-effects.md
      - smooths.md
      - bayes.md
      - large-data.md
  - Using a fit:
      - inference.md
      - robust-errors.md
      - effects.md
      - comparison.md
      - checks.md
      - reports.md
      - saving.md
  - Reference:
      - api.md
      - reliability.md
      - performance.md
      - architecture.md
