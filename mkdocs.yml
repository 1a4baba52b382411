site_name: feedline
site_description: Feeds training jobs from tar shards, tables, zips, folders and label lists, on disk or in a bucket

# Links then work when site/index.html is opened as a file.
use_directory_urls: false

theme:
  name: material
  # Web fonts would come from another host.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

nav:
  - Start: index.md
  - How-to:
      - Open your data: sources.md
      - Read Parquet, Arrow, JSON Lines and CSV: tables.md
      - Read MindRecord, TFRecord and MDS: records.md
      - Decode, split and mix: datasets.md
      - Choose samples by metadata: metadata.md
      - Augment images: images.md
      - Detect and segment objects: detection.md
      - Feed a language model: tokens.md
      - Feed speech and video models: media.md
      - Load batches and resume: loader.md
      - Run your own Python in parallel: workers.md
      - Shuffle sorted data: shuffling.md
      - Speed up a slow loader: speed.md
      - Save and load checkpoints: checkpoints.md
      - Save a sharded model: sharded-checkpoints.md
      - Run a very large job: large-jobs.md
      - Write tar shards: writing.md
      - Read from cloud storage: storage.md
      - Read from the Hugging Face Hub: hub.md
      - Set up credentials: credentials.md
      - Open and copy files: files.md
      - Train from the command line: training.md
      - Inspect, verify and pack: command-line.md
      - Migrate from another tool: migrating.md
      - Add a format or a field in Rust: extending.md
  - Frameworks:
      - PyTorch: pytorch.md
      - Lightning: lightning.md
      - Accelerate and Transformers: accelerate.md
      - PyTorch/XLA: xla.md
      - MindSpore: mindspore.md
      - JAX: jax.md
  - Reference:
      - Dataset: reference/dataset.md
      - Fields: reference/fields.md
      - Transforms: reference/transforms.md
      - Loader: reference/loader.md
      - Checkpoints: reference/checkpoints.md
      - Files and shards: reference/files.md
      - Integrations: reference/integrations.md
      - Compatibility: reference/compat.md
      - Errors: reference/errors.md
      - Stored formats: formats.md
  - Design:
      - Architecture: architecture.md
      - Benchmarks: benchmarks.md
      - Development: development.md

validation:
  nav:
    omitted_files: warn
  links:
    anchors: warn
    unrecognized_links: warn

hooks: [scripts/mkdocs_hooks.py]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            # The source is parsed and never imported, so the build needs no wheel and no framework.
            allow_inspection: false
            docstring_section_style: list
            filters: ["!^_", "!^on_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
