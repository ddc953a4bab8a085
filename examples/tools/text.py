from typing import TypedDict

from agent_actions import udf_tool


class Page(TypedDict):
    title: str


@udf_tool
def slug(data: Page) -> dict[str, str]:
    """Turns a title into the last part of an address."""
    return {"slug": "-".join(data["title"].lower().split())}
