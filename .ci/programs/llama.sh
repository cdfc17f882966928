# shellcheck shell=bash
# A real model server, with a model too small to be clever: it checks wire formats and bounds.

conda_forge llama 'llama.cpp=9222=cpu*'
python_packages huggingface_hub gguf==0.19.0 safetensors numpy
[ -f "$TOOLS/smol.gguf" ] || "$TOOLS/python/bin/python" .ci/programs/smol_to_gguf.py "$TOOLS/smol.gguf"

llama_port=$(free_port)
"$TOOLS/llama/bin/llama-server" --model "$TOOLS/smol.gguf" --offline --no-ui --host 127.0.0.1 \
    --jinja --chat-template-file .ci/programs/llama.jinja \
    --port "$llama_port" --ctx-size 8192 --parallel 1 --threads 1 --temp 0 --n-predict 60 >"$TOOLS/llama.log" 2>&1 &
export LLAMA_URL=http://127.0.0.1:$llama_port
curl --silent --fail --retry 60 --retry-delay 1 --retry-all-errors "$LLAMA_URL/health" >/dev/null
