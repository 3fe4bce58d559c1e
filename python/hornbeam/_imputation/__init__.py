"""`ForestImputer`: its training, and the writing of its predictions into a table."""
