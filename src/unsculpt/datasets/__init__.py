"""Files as named, weighted columns with their sentinels masked."""
