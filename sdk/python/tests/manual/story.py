from collections.abc import AsyncIterator

import actionmesh as am


@am.action
async def words(text: str, limit: int = 64) -> AsyncIterator[str]:
    """Streams the words of a text."""
    for word in text.split()[:limit]:
        yield word


if __name__ == "__main__":
    am.run(words)
