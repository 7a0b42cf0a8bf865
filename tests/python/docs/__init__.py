"""Runs the manual. A package, so that tests/torch can run the pages that need torch in the same way."""
