import asyncio
import os
import signal
import sys

import chat
import pytest
from chat import Chat

import actionmesh as am


def ask(question, **options):
    return {"messages": [{"role": "user", "content": question}], "options": options}


@pytest.mark.asyncio
async def test_chat(mesh):
    model = Chat()
    await mesh.serve(model)
    sizes = []
    hook = model.model.register_forward_pre_hook(lambda _, args: sizes.append(len(args[0])))

    capital = await mesh.call("chat", {"messages": ask("What is the capital of France?")["messages"]})
    assert "Paris" in "".join(capital["text"])
    assert capital["finish_reason"] == "stop"

    # Prompts of different lengths share steps, and get what the library's own greedy search gives each alone.
    questions = [ask(text, max_tokens=8) for text in ("Count to ten.", "Tell me a long story about a fox and a crow.")]
    answers = await asyncio.gather(*(mesh.call("chat", question) for question in questions))
    hook.remove()
    assert max(sizes) == 2
    for question, answer in zip(questions, answers, strict=True):
        prompt = model.tokenizer.apply_chat_template(
            question["messages"], add_generation_prompt=True, return_tensors="pt"
        )
        alone = model.model.generate(**prompt, max_new_tokens=8, do_sample=False)[0, answer["usage"]["prompt_tokens"] :]
        assert "".join(answer["text"]) == model.tokenizer.decode(alone, skip_special_tokens=True)
    assert answers[1]["finish_reason"] == "length"

    async with mesh.start("chat", ask("Tell me a long story.", max_tokens=1000, temperature=0.2)) as call:
        usage = call.output("usage")
        await anext(call.output("text"))
        call.cancel()
        assert 1 <= (await anext(usage))["completion_tokens"] < 100

    with pytest.raises(am.Error, match="must have under"):
        await mesh.call("chat", ask("word " * 3000))


@pytest.mark.asyncio
async def test_an_answer_outlives_its_worker(mesh):
    question = ask("Tell me a long story about a fox and a crow.", max_tokens=40)
    doomed = await asyncio.create_subprocess_exec(
        sys.executable, chat.__file__, env={**os.environ, "NATS_URL": mesh.nats_url}
    )
    model, pieces, lengths = Chat(), [], []
    try:
        async for piece in mesh.stream("chat", question, port="text", wait_for_worker=True, timeout=300):
            pieces.append(piece)
            if len(pieces) == 5:
                doomed.send_signal(signal.SIGSTOP)  # or it would finish while the next worker loads
                await mesh.serve(model)
                model.model.register_forward_pre_hook(lambda _, args: lengths.append(args[0].shape[1]))
                doomed.kill()
    finally:
        if doomed.returncode is None:
            doomed.kill()
        await doomed.wait()

    assert len(lengths) < 40, "the second worker began again"
    assert lengths[0] >= len(model.encode([chat.Message(**question["messages"][0])])) + 4
    assert pieces == (await mesh.call("chat", question))["text"]
