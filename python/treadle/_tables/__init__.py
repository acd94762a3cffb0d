"""CSV and Parquet for the command, which itself knows only NumPy's formats. It needs pyarrow.

A table is copied to a temporary array, a block at a time, and the command is given that. The
temporary files have no names, so nothing is left of them however the process ends.
"""
