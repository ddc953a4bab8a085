# What the chat example needs. PyTorch from conda-forge has a build without CUDA, which is a fraction of the size.
if ! "$TOOLS/models/bin/python" -c 'import pytest_asyncio' 2>/dev/null; then
  micromamba create -y -p "$TOOLS/models" -c conda-forge python=3.12 pip 'pytorch-cpu=*=cpu_generic*' transformers=5
  "$TOOLS/models/bin/pip" install --quiet msgpack pydantic websockets pytest pytest-asyncio
fi
