# shellcheck shell=bash
# Two real ACP agents, and an ssh server to put one behind. Codex's adapter needs Node.js 22.

conda_forge node22 nodejs=22
npm_packages acp opencode-ai@1.19.5 @agentclientprotocol/codex-acp@2.14.1
debian openssh-server openssh-client
export ACP_NODE=$TOOLS/node22/bin/node ACP_MODULES=$TOOLS/acp/node_modules
# Root's sshd will not start without this, and no service manager has made it.
[ "$(id -u)" != 0 ] || mkdir -p /run/sshd
