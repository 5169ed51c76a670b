"""From raw exchanges to a tape: sanitize, spool, and seal."""
