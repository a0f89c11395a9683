"""Models at work in other systems."""
