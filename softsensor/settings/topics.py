"""Topic templates such as `plant/{asset}/data`."""

from typing import Annotated

from pydantic import AfterValidator

ASSET = "{asset}"
BATCH = "{batch}"


def _check(topic: str) -> str:
    levels = topic.split("/")
    if levels[0] in ("$share", "$queue"):
        raise ValueError(
            "a shared subscription splits an asset's messages between daemons, which gives wrong numbers "
            "with no error; give each daemon its own assets instead"
        )
    if not topic or not topic.isprintable() or len(topic) > 1000:
        raise ValueError("write a topic such as plant/{asset}/data")
    for position, level in enumerate(levels):
        if level in (ASSET, BATCH):
            if levels.count(level) > 1:
                raise ValueError(f"use {level} once")
        elif "{" in level or "}" in level:
            raise ValueError(f"only {ASSET} and {BATCH} may stand in braces, and each fills a whole level")
        elif ("+" in level and level != "+") or ("#" in level and (level != "#" or position < len(levels) - 1)):
            raise ValueError("+ fills a whole level, and # is the whole last level")
    return topic


Topic = Annotated[str, AfterValidator(_check)]
