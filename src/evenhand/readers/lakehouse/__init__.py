"""Delta and Iceberg tables, whose folders hold deleted rows beside the live ones."""
