"""Reading and writing of files as arrays."""
