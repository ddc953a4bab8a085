"""Serves an action until it is told to stop. Run it more than once to get a pool."""

from collections.abc import AsyncIterator

import actionmesh as am


@am.action
async def words(text: str) -> AsyncIterator[str]:
    """Streams the words of a text."""
    for word in text.split():
        yield word


if __name__ == "__main__":
    am.run(words)
