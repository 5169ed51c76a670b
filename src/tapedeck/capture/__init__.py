"""Get traffic onto a sanitized tape, from a live service or from the files of another tool."""
