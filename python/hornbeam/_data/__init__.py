"""In-memory tables: container adapters, the schema, targets, datasets and validation folds."""
