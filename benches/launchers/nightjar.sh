#!/usr/bin/env bash
# Nightjar on its defaults. The time zone is fixed, because its name is part of the prompt.
set -euo pipefail
export NIGHTJAR_HOME=$RIG_HOME/nightjar

if [ ! -d "$NIGHTJAR_HOME" ]; then
    umask 077
    mkdir "$NIGHTJAR_HOME"
    cat > "$NIGHTJAR_HOME/config.toml" <<EOT
timezone = "Europe/Berlin"
server.listen = "127.0.0.1:$RIG_PORT"

[channels.telegram]
api_url = "$RIG_TELEGRAM_URL"
token = "$RIG_TELEGRAM_TOKEN"
owner = $RIG_OWNER_ID

[model]
base_url = "$RIG_MODEL_URL"
api_key = "$RIG_MODEL_KEY"
name = "$RIG_MODEL"
context_window = ${RIG_CONTEXT_WINDOW:-200000}
EOT
fi

exec "$NIGHTJAR_BIN" serve
