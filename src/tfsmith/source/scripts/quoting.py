"""Quotes a plan's strings for a shell: placeholders become variables, and all else stays text."""

from collections.abc import Callable

from tfsmith import templates
from tfsmith.source.steps import FENCE

_SH = {"cache": '"$CACHE"', "path": '"$PATH"'}
_POWERSHELL = {"cache": "$Cache", "path": "$OriginalPath", "vc": "$VisualCpp"}


def sh(text: str) -> str:
    """Return one word of sh."""
    return "".join(_parts(text, _SH, templates.sh))


def powershell(text: str) -> str:
    """Return one expression of PowerShell."""
    parts = _parts(text, _POWERSHELL, templates.powershell)
    if len(parts) == 1:
        return parts[0]
    return f"({' + '.join(parts)})"


def _parts(text: str, variables: dict[str, str], quote: Callable[[str], str]) -> list[str]:
    parts = []
    for place, piece in enumerate(text.split(FENCE)):
        if not piece:
            continue
        is_placeholder = place % 2 == 1  # it lies between two fences
        if is_placeholder:
            parts.append(variables[piece])
        else:
            parts.append(quote(piece))
    return parts or [quote("")]
