"""All rows against themselves, with each pair compared once."""
