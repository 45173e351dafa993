"""The `unsculpt` command: one module per subcommand, each a thin caller of a stage."""
