"""Render results for people and programs. Renderers get only sanitized values."""
