#!/bin/sh
# The first process in the new namespaces. Its arguments are a scratch folder and the harness's command.
set -eu
PATH=$PATH:/usr/sbin:/sbin ip link set lo up

# A resolver outside can be reached through a socket file, so names are looked up in /etc/hosts alone.
if [ -e /etc/nsswitch.conf ]; then
    sed 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf > "$1/nsswitch.conf"
    mount --bind "$1/nsswitch.conf" /etc/nsswitch.conf
fi

# The shell stays, to reap a killed bot's orphans: a zombie would look like the live holder of a lock file.
shift
"$@" || exit
