from actions import ChatMessagesItem, typed

import actionmesh as am


async def main(untyped: am.Mesh) -> None:
    mesh = typed(untyped)
    messages: list[ChatMessagesItem] = [{"role": "user", "content": "hi", "reply_to": None}]

    answer = await mesh.call("chat", {"messages": messages, "max-tokens": 2, "audio": [b""]}, timeout=5)
    "".join(answer["text"]).center(answer["tokens"])
    async for text in mesh.stream("chat", {"messages": messages}):
        text.strip()
    await mesh.submit("9-odd", key="k")

    await mesh.call("chta", {"messages": messages})  # wrong
    await mesh.call("chat")  # wrong
    await mesh.call("chat", {"messages": messages, "secret": "x"})  # wrong
    await mesh.call("chat", {"messages": [{"role": "robot", "content": "hi"}]})  # wrong
    await mesh.submit("chat", {"messages": messages, "max-tokens": "2"})  # wrong
    answer["cost"].strip()  # wrong
    text.hex()  # wrong
    mesh.stream("9-odd")  # wrong
