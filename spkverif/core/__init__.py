"""Shared ground that every other folder builds on."""
