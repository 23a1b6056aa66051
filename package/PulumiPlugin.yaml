# What `pulumi package add` runs. Pulumi installs requirements.txt into ./venv.
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: venv
