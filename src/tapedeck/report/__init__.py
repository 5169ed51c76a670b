"""What people and programs read of a run. Reporters see only sanitized values."""
