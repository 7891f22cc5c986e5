"""Writing a file all or nothing."""

import os
import uuid
from pathlib import Path


def write_whole(path: str | os.PathLike[str], text: str) -> None:
    """If this fails, an earlier file of that name stays as it was."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
