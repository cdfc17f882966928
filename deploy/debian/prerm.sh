#!/bin/sh
# The user and /var/lib/nightjar stay, also on a purge: they hold the whole conversation.
set -e
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
    systemctl disable --now nightjar.service
fi
