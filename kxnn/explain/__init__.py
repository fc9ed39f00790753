"""Views of a fitted model: tables, reasons, rating tables, proofs and advice."""
