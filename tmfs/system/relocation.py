"""Making text that names a workspace's directory name a fork's instead."""

import os
import re
from collections.abc import Iterable

# Where installers write down absolute paths: scripts, and editable installs.
HOLDS_PATHS = re.compile(
    rb"(?:^|/)(?:\.?bin/[^/]+|pyvenv\.cfg|site-packages/(?:[^/]+\.(?:pth|egg-link)|_[^/]*editable[^/]*\.py"
    rb"|[^/]+/direct_url\.json))\Z"
)


def relocate(text: bytes, known_as: Iterable[str], new: str) -> bytes:
    """Replace each whole mention of a directory, which goes by the paths `known_as`."""
    old = b"|".join(re.escape(os.fsencode(path)) for path in known_as)
    return re.sub(
        rb"(?:(?<![\w./-])|(?<=file://))(?:%s)(?![^/\s'\":;])" % old, lambda _: os.fsencode(new), text
    )
