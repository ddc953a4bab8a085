from agent_actions import FileUDFResult, udf_tool
from agent_actions.config.schema import Granularity


@udf_tool
def split_sentences(data):
    """Makes a record of each sentence."""
    parts = data["source"]["text"].split(".")
    return [{"sentence": part.strip()} for part in parts if part.strip()]


@udf_tool(granularity=Granularity.FILE)
def drop_repeats(items):
    """Keeps the first record of each sentence."""
    first = {}
    for item in items:
        first.setdefault(item["sentence"], item)
    return list(first.values())


@udf_tool(granularity=Granularity.FILE)
def count_sentences(items):
    """Counts the sentences, and those of good reviews."""
    praise = sum(int(item["stars"]) >= 4 for item in items)
    return FileUDFResult([{"source_index": None, "data": {"sentences": len(items), "praise": praise}}])
