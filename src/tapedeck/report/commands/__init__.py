"""What each command prints, other than the report of a run."""
