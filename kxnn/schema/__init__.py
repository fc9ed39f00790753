"""How a raw table is read: each column's kind, knots and levels."""

from kxnn.schema.column import Column
from kxnn.schema.frames import as_frame, as_vector
from kxnn.schema.table import Schema

__all__ = ["Column", "Schema", "as_frame", "as_vector"]
