"""Prints an answer as it comes. OPENAI_BASE_URL says where the gateway is."""

from openai import OpenAI

stream = OpenAI().chat.completions.create(
    model="smol",
    messages=[{"role": "user", "content": "Tell a long story about a lighthouse."}],
    max_tokens=100,
    temperature=0,
    stream=True,
)
for chunk in stream:
    print(chunk.choices[0].delta.content or "", end="", flush=True)
