"""One module per workflow stage, files in and files out: the only layer that joins the others."""
