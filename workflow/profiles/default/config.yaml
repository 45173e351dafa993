# Run all jobs on the local machine.
cores: all
rerun-incomplete: true
# The params contain a hash of the code. Snakemake's `code` trigger is omitted: it compares the
# modification times of the scripts, which every installation changes.
rerun-triggers: [mtime, input, params, software-env]
