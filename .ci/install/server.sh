# llama.cpp, and a small model for it. This runs after models.sh, whose Python converts the model.
if [ ! -x "$TOOLS/llama/bin/llama-server" ]; then
  micromamba create -y -p "$TOOLS/llama" -c conda-forge 'llama.cpp=9222=cpu*'
fi
if [ ! -f "$TOOLS/llama/model.gguf" ]; then
  "$TOOLS/models/bin/pip" install --quiet gguf==0.19.0
  "$TOOLS/models/bin/python" integration/models/testdata/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct "$TOOLS/llama/model.part"
  mv "$TOOLS/llama/model.part" "$TOOLS/llama/model.gguf"
fi
