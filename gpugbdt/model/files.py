"""Writing a file so that it is replaced whole or not at all."""

import os
import shutil
import uuid
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Text is written as UTF-8. A link is followed, and an existing file keeps its permissions."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)
