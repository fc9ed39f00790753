"""Helpers that know nothing of models: checks, warnings, files, threads and types."""
