"""Fitted maps in the formats that experiments' software loads."""
