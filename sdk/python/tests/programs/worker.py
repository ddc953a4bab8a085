from collections.abc import AsyncIterator

import actionmesh as am


@am.action
async def shout(lines: am.Reader[str]) -> AsyncIterator[str]:
    async for line in lines:
        yield line.upper()


class Quiet:
    @am.action
    def whisper(self, text: str) -> str:
        return text.lower()


quiet = Quiet()

if __name__ == "__main__":
    am.run(shout, quiet)
else:
    print("printed on import")
