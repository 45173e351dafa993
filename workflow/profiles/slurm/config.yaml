# Set the account, the partitions and the GPU type under `slurm` in the workflow's config.
__use_yte__: true
__definitions__:
  - |
    def get_status_command():
        from unsculpt.errors import UnsculptError
        from unsculpt.planning.slurm_status import select_status_command
        try:
            return select_status_command()
        except UnsculptError as error:
            raise SystemExit(f"error: {error}")
executor: slurm
jobs: 200
local-cores: 2
# Each retry doubles the job's memory and runtime limits.
retries: 2
keep-going: true
rerun-incomplete: true
latency-wait: 60
# sacct if the cluster has an accounting database, else squeue.
slurm-status-command: ?get_status_command()
slurm-init-seconds-before-status-checks: 10
# The params contain a hash of the code. Snakemake's `code` trigger is omitted: it compares the
# modification times of the scripts, which every installation changes.
rerun-triggers: [mtime, input, params, software-env]
# Otherwise a shell expands the command, which contains the names of the user's files.
slurm-pass-command-as-script: true
