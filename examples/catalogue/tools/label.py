from agent_actions import udf_tool


@udf_tool
def label(data):
    """Writes the shelf label for an item, its price and its stock."""
    return {"text": f"{data['item'].title()}: {data['price']:.2f}, {data['stock'] or 'none'} left"}
