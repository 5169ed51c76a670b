"""Find the routes whose writes do more when copies of one arrive at once than when they arrive in turn."""
