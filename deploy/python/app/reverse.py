from collections.abc import AsyncIterator

import actionmesh as am


@am.action
async def reverse(text: str) -> AsyncIterator[str]:
    """Streams the words of a text, from the last to the first."""
    for word in reversed(text.split()):
        yield word
