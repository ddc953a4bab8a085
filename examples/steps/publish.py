"""A durable action that writes a draft once, and waits for an approval with no worker."""

import actionmesh as am


def write_draft(topic: str) -> str:
    print("writing", flush=True)
    return f"all about {topic}"


@am.action(steps=True)
async def publish(topic: str, ctx: am.Context) -> str:
    """Writes a draft, and publishes it once somebody has approved."""
    draft = await ctx.step("write", write_draft, topic)
    if not await ctx.wait("approve", type=bool, prompt=f"Publish '{draft}'?"):
        return "rejected"
    await ctx.sleep("cool-off", 1)
    return f"published '{draft}'"


if __name__ == "__main__":
    am.run(publish)
