"""Record HTTP traffic, reduce it to golden cases, and replay them on a refactored service."""
