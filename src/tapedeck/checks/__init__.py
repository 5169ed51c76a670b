"""What stands on a suite or a replay: the audit, consumer contracts, races and the stub."""
