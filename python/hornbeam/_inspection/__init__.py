"""Model evaluation and inspection, with one module for each public function."""
