"""The `hyperfit` command."""
