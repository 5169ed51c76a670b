"""The words, lines and escapes that all outputs share."""
