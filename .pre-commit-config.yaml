# The hooks run the tools in .venv, so they agree with `make test` and need no versions here.
repos:
  - repo: local
    hooks:
      - id: format
        name: ruff
        entry: make format
        language: unsupported
        types_or: [python, pyi, toml]
        pass_filenames: false
      - id: lint
        name: types and layers
        entry: make lint
        language: unsupported
        types_or: [python, pyi, toml]
        pass_filenames: false
