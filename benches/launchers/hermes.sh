#!/usr/bin/env bash
# Hermes Agent, from the virtual environment $PEERS/hermes. Only what would use the network is turned off.
set -euo pipefail
programs=$(realpath "${PEERS:?set it to the folder that holds hermes/}/hermes/bin")
window=${RIG_CONTEXT_WINDOW:-200000}
cd "$RIG_HOME"

if [ ! -d .hermes ]; then
    mkdir -p .hermes/cache
    # It downloads two lists of models, unless it finds fresh copies.
    echo '{"local": {"models": {}}}' > .hermes/models_dev_cache.json
    echo "{\"local\": {\"context_length\": $window}}" > .hermes/cache/openrouter_model_metadata.json
    cat > .hermes/config.yaml <<EOT
model:
  provider: custom
  base_url: "$RIG_MODEL_URL"
  api_key: "$RIG_MODEL_KEY"
  default: "$RIG_MODEL"
  context_length: $window
model_catalog:
  enabled: false
security:
  allow_lazy_installs: false
  tirith_enabled: false # a scanner, which it would download
platforms:
  telegram:
    enabled: true
    extra:
      base_url: "$RIG_TELEGRAM_URL/bot"
      base_file_url: "$RIG_TELEGRAM_URL/file/bot"
      # With none listed it asks public resolvers for some. The variable below keeps this one unused.
      fallback_ips: ["100.64.0.1"]
EOT
fi

exec env -i HOME="$RIG_HOME" PATH="$programs:/usr/bin:/bin" \
    AWS_EC2_METADATA_DISABLED=true \
    HERMES_TELEGRAM_DISABLE_FALLBACK_IPS=1 \
    TELEGRAM_ALLOWED_USERS="$RIG_OWNER_ID" \
    TELEGRAM_BOT_TOKEN="$RIG_TELEGRAM_TOKEN" \
    TELEGRAM_HOME_CHANNEL="$RIG_OWNER_ID" \
    hermes gateway run
