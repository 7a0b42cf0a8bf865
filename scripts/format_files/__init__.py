"""The models behind tests/format1. A maker gives its name to the files that it returns."""
