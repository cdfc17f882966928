# shellcheck shell=bash
# Real MCP servers: the reference one, and Playwright's with a browser to drive.

debian chromium
npm_packages mcp @modelcontextprotocol/server-everything@2026.8.31 @playwright/mcp@0.0.88
export MCP_EVERYTHING=$TOOLS/mcp/node_modules/.bin/mcp-server-everything
export MCP_PLAYWRIGHT=$TOOLS/mcp/node_modules/.bin/playwright-mcp
