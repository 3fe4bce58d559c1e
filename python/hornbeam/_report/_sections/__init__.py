"""The text and charts of each section of the page."""
