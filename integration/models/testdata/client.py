"""Drives the gateway with the official client, which finds it in OPENAI_BASE_URL."""

import openai

client = openai.OpenAI(max_retries=0)


def ask(question, model="llama", **options):
    return client.chat.completions.create(model=model, messages=[{"role": "user", "content": question}], **options)


def raises(kind, work):
    try:
        work()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


assert [model.id for model in client.models.list()] == ["llama", "vectors"]
assert client.models.retrieve("vectors").object == "model"

whole = ask("Hi")
assert (whole.choices[0].message.content, whole.usage.total_tokens) == ('Grüß "dich"\n', 12), whole
*chunks, last = ask("Hi", stream=True, stream_options={"include_usage": True})
assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == 'Grüß "dich"\n'
assert (chunks[-1].choices[0].finish_reason, last.choices, last.usage.total_tokens) == ("stop", [], 12)

with client.chat.completions.stream(model="llama", messages=[{"role": "user", "content": "tools"}]) as stream:
    gathered = stream.get_final_completion()
for completion in ask("tools"), gathered:
    choice = completion.choices[0]
    calls = [(call.id, call.type, call.function.name, call.function.arguments) for call in choice.message.tool_calls]
    assert calls == [("a", "function", "weather", '{"city":"Oslo"}'), ("b", "function", "time", "{}")], calls
    assert (choice.message.reasoning_content, choice.finish_reason) == ("Let me look.", "tool_calls")

for options in {}, {"encoding_format": "float"}:
    vectors = client.embeddings.create(model="vectors", input=["a", "b"], **options)
    assert [item.embedding for item in vectors.data] == [[0.5, -2], [3, 4]]
    assert vectors.usage.prompt_tokens == 2

assert "no finish reason" in raises(openai.APIError, lambda: list(ask("cut", stream=True))).message
assert raises(openai.RateLimitError, lambda: ask("busy", stream=True)).request_id
assert raises(openai.NotFoundError, lambda: ask("Hi", model="absent")).code == "model_not_found"
assert raises(openai.AuthenticationError, client.with_options(api_key="wrong").models.list).code == "unauthenticated"
