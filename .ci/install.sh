# shellcheck shell=bash
# Installers for .ci/run and .ci/programs. Each does nothing if its work is done.

mkdir -p "$TOOLS"
trap 'jobs -p | xargs -r kill' EXIT

debian() {
    dpkg --status "$@" >/dev/null 2>&1 && return
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

python_packages() {
    [ -d "$TOOLS/python" ] || python3 -m venv "$TOOLS/python"
    "$TOOLS/python/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# conda_forge NAME PACKAGE… installs into $TOOLS/NAME.
conda_forge() {
    [ -d "$TOOLS/$1/bin" ] || micromamba create --quiet --yes --prefix "$TOOLS/$1" --channel conda-forge "${@:2}"
}

# npm_packages NAME PACKAGE… installs into $TOOLS/NAME/node_modules.
npm_packages() {
    [ -d "$TOOLS/$1/node_modules/.bin" ] || npm install --silent --ignore-scripts --prefix "$TOOLS/$1" "${@:2}"
}

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}
