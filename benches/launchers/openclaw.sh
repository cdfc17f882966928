#!/usr/bin/env bash
# OpenClaw, from $PEERS/openclaw with the Node in $PEERS/node. What would use the network is turned off, and so is the
# interview with a new owner.
set -euo pipefail
peers=$(realpath "${PEERS:?set it to the folder that holds node/ and openclaw/}")
cd "$RIG_HOME"

if [ ! -d .openclaw ]; then
    mkdir .openclaw
    cat > .openclaw/openclaw.json <<EOT
{
  "agents": { "defaults": { "model": { "primary": "local/$RIG_MODEL" }, "skipBootstrap": true } },
  "channels": {
    "telegram": {
      "enabled": true,
      "apiRoot": "$RIG_TELEGRAM_URL",
      "botToken": "$RIG_TELEGRAM_TOKEN",
      "dmPolicy": "allowlist",
      "allowFrom": ["$RIG_OWNER_ID"]
    }
  },
  "discovery": { "mdns": { "mode": "off" } },
  "gateway": {
    "mode": "local",
    "bind": "loopback",
    "port": $RIG_PORT,
    "auth": { "mode": "token", "token": "for-the-comparison-on-loopback" }
  },
  "memory": { "search": { "provider": "none" } },
  "models": {
    "catalogRefresh": { "enabled": false },
    "providers": {
      "local": {
        "api": "openai-completions",
        "baseUrl": "$RIG_MODEL_URL",
        "apiKey": "$RIG_MODEL_KEY",
        "models": [
          {
            "id": "$RIG_MODEL",
            "name": "$RIG_MODEL",
            "input": ["text"],
            "contextWindow": ${RIG_CONTEXT_WINDOW:-200000},
            "maxTokens": 8192
          }
        ]
      }
    }
  },
  "telemetry": { "enabled": false },
  "update": { "checkOnStart": false }
}
EOT
fi

# Node's compile cache outlives the home, as it would on a machine that has run OpenClaw before.
exec env -i HOME="$RIG_HOME" TMPDIR="$RIG_HOME" PATH="$peers/node/bin:/usr/bin:/bin" \
    AWS_EC2_METADATA_DISABLED=true \
    DO_NOT_TRACK=1 \
    NODE_COMPILE_CACHE="$peers/openclaw/compile-cache" \
    OPENCLAW_DISABLE_BONJOUR=1 \
    OPENCLAW_NO_AUTO_UPDATE=1 \
    node "$peers/openclaw/node_modules/openclaw/openclaw.mjs" gateway run
