"""Penalised Newton steps on tables, and the evidence that chooses smoothness and terms."""
