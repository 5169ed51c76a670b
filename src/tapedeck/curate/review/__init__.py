"""Changing a stored suite under review: accepting findings, adding and merging cases, and the ledger."""
