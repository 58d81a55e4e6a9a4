"""Images for an agent that can't be handed them directly."""

from collections.abc import Iterable

from laneway.domain.work import Image


def mention(images: Iterable[Image], text: str) -> str:
    """Name the files ahead of the text, so that the request still comes last."""
    return "".join(f"Attached image: {image.path}\n" for image in images) + text
