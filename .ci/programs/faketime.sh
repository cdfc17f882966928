# shellcheck shell=bash
# Moves a process's wall clock and not its timers, as a laptop's sleep does.

debian libfaketime
LIBFAKETIME=$(dpkg --listfiles libfaketime | grep 'libfaketimeMT\.so\.1$')
export LIBFAKETIME
