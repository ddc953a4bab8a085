from agent_actions import udf_tool


@udf_tool
def slug(data):
    """Turns a title into the last part of an address."""
    return {"slug": "-".join(data["title"].lower().split())}
