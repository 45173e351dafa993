"""Results as tables and as one self-contained HTML page; nothing here computes a statistic."""
