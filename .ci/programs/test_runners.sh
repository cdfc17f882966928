# shellcheck shell=bash
# The test runners that must work inside the sandbox. Cargo is there already.

command -v npm >/dev/null || debian npm
python_packages pytest
export PYTEST=$TOOLS/python/bin/pytest
