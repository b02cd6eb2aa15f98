site_name: pinn
site_description: A solver for differential equations that estimates its own error
site_dir: build/site
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  absolute_links: warn
  anchors: warn
hooks: [docs/site/hooks.py]
exclude_docs: |
  /site/*.py
  __pycache__/
not_in_nav: |
  *.py.md
  /LICENSE.md
watch: [README.md, CHANGELOG.md]

nav:
  - Home: index.md
  - Tutorials:
      - 1. A first solve: tutorial-1.md
      - 2. A real part: tutorial-2.md
      - 3. Measurements: tutorial-3.md
  - How to:
      - problems.md
      - geometry.md
      - solving.md
      - results.md
      - time.md
      - flows.md
      - modes.md
      - variational.md
      - nonlocal.md
      - inverse.md
      - data.md
      - sweeps.md
      - networks.md
      - troubleshooting.md
  - Methods:
      - trust.md
      - local.md
      - methods.md
  - Figures:
      - gallery.md
      - performance.md
      - pinnacle.md
  - API: api.md
  - Examples: [] # filled in by the hooks
  - Project:
      - CHANGELOG.md
      - architecture.md

theme:
  name: material
  font: false # the site loads nothing from other hosts
  icon:
    logo: material/function-variant
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - search.highlight
  palette:
    primary: blue grey
extra_css: [site/style.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            heading_level: 3
            line_length: 100
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
