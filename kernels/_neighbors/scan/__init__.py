"""Searches that visit every dense row, most of them only in low precision."""
