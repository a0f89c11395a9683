"""Search among sparse rows."""
