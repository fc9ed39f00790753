"""What the last steps of a fit need to know about all its rows, in one pass."""

import numpy as np

from kxnn.data.rows import Rows
from kxnn.families import Family
from kxnn.terms.term import Effect, Term
from kxnn.utils.types import Array


class Totals:
    """Weighted sums over batches of rows: of each term's cells and values, and of the residuals."""

    def __init__(self, family: Family, tables: dict[Term, Array], intercept: Array) -> None:
        self.family, self.intercept = family, intercept
        self.tables = {term: table.reshape(-1, len(intercept)) for term, table in tables.items()}
        self.cells = {term: np.zeros(len(table)) for term, table in self.tables.items()}
        self.squares = {term: np.zeros(len(intercept)) for term in tables}
        self.residuals = self.weights = np.zeros(len(intercept))

    def add(self, rows: Rows) -> Array:
        """Count these rows, and return their η."""
        positions, weights = np.asfortranarray(rows.positions), rows.weights.mean(axis=1)
        eta = rows.offset + self.intercept
        for term, table in self.tables.items():
            design = term.design(positions)
            values = design @ table
            self.cells[term] += design.T @ weights
            self.squares[term] += weights @ values**2
            eta = eta + values
        residuals = rows.y - np.asarray(self.family.mean(eta))
        self.residuals = self.residuals + np.sum(rows.weights * residuals, axis=0)
        self.weights = self.weights + rows.weights.sum(axis=0)
        return eta

    def residual(self) -> Array:
        return self.residuals / (self.weights + 1e-300)

    def effect(self, term: Term, errors: Array) -> Effect:
        table, mass = self.tables[term], self.cells[term] / self.weights.mean()
        deviation = np.abs(self.squares[term] / self.weights.mean() - (mass @ table) ** 2) ** 0.5
        return Effect(table.reshape(errors.shape), errors, mass.reshape(term.shape), deviation)
