description: Security, GPU and cost rules for an eks-gpu platform.
version: 0.2.0
runtime:
  name: python
  options:
    virtualenv: ../.venv
