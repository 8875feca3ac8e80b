"""Users' tables. Cells are read as text, and typed by the rules in docs/tables.md."""
