#!/usr/bin/env bash
# The harness's own bot, which does the least that a bot can.
RIVALS_FLOOR=1 exec "$RIVALS_HARNESS" rivals
