#!/bin/sh
set -e
[ "$1" = configure ] || exit 0
getent passwd nightjar >/dev/null ||
    useradd --system --user-group --home-dir /var/lib/nightjar --shell /usr/sbin/nologin nightjar
install --directory --owner nightjar --group nightjar --mode 0700 /var/lib/nightjar
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart nightjar.service
fi
if [ -z "${2:-}" ]; then
    echo "Set it up:  sudo -Hu nightjar nightjar init"
    echo "Start it:   sudo systemctl enable --now nightjar"
fi
