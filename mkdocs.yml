site_name: mlprga
site_dir: build/site
theme: {name: readthedocs, highlightjs: false}
use_directory_urls: false  # so that the built pages also open from a folder
validation: {anchors: warn, omitted_files: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            heading_level: 3
            inherited_members: true
            members_order: source
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
nav:
  - index.md
  - Guides:
      - guides/your-own-csv.md
      - guides/decisions-and-reasons.md
      - guides/regression.md
      - guides/counts.md
      - guides/dated-and-grouped-rows.md
      - guides/tuning-your-keras-model.md
      - guides/deploying.md
      - guides/extending.md
      - guides/when-it-fails.md
  - Reference:
      - reference/api.md
      - reference/commands.md
      - reference/tables.md
      - reference/search.md
      - reference/inspection.md
      - reference/evolved.md
      - reference/tuner.md
      - reference/evaluation.md
      - reference/algorithms.md
      - reference/engines.md
      - reference/formats.md
      - reference/methods.md
      - reference/reproduction.md
      - reference/benchmarks.md
      - reference/developing.md
