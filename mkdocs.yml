site_name: mmda
site_description: Domain adaptation for MMDetection and MMEngine
site_dir: build/site
use_directory_urls: false  # So that the built pages open without a server.
strict: true

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Start here: index.md
  - Installing: install.md
  - Guides:
      - Your own data: own-data.md
      - Your own model: own-model.md
      - Is it good enough?: evaluation.md
      - Large images: large-images.md
      - Devices: devices.md
      - Long runs and clusters: clusters.md
      - Configs: configs.md
  - Methods and results:
      - Detection: detection.md
      - Counting: counting.md
      - Benchmarks: benchmarks.md
      - Performance: performance.md
  - Reference:
      - Commands: commands.md
      - Formats: formats.md
      - Python API: api.md
      - Parts and equations: parts.md
  - Contributing: contributing.md

validation:
  links:
    anchors: warn
    unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_attribute_values: false
            merge_init_into_class: true
            members_order: source
            separate_signature: true
            filters: ["!^_"]
            docstring_options:
              warn_missing_types: false
