"""From raw tables and streams to encoded rows: the schema, the target, and their checks."""
