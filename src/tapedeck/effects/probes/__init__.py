"""Probes: a command or a follow-up GET after a case, which shows what no response does."""
