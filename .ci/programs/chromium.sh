# shellcheck shell=bash
# A real browser for the pages, openssl for the test of TLS, and the checkers of the pages' scripts.

debian chromium chromium-driver openssl
npm_packages web typescript@5 oxlint@1 prettier@3
