"""The command with which Snakemake asks SLURM for the state of its jobs."""

import re
import subprocess

from unsculpt.errors import UnsculptError

# In seconds. Snakemake's SLURM plugin waits up to 180 s between two queries, and it waits forever for a
# job that has left the output of squeue by then.
MIN_JOB_AGE = 200
QUERY_TIMEOUT = 60


def select_status_command() -> str:
    """Return sacct if the cluster has accounting, else squeue; raise `UnsculptError` if neither works."""
    if _query_slurm("sacct", "--allocations", "--starttime", "now") is not None:
        return "sacct"
    match = re.search(r"^MinJobAge\s*=\s*(\d+)", _query_slurm("scontrol", "show", "config") or "", re.M)
    # The plugin also takes 0, which means no limit, for a short time, and then switches to sacct.
    if match and int(match[1]) < MIN_JOB_AGE:
        raise UnsculptError(
            f"Snakemake cannot track jobs on this cluster: sacct fails, and squeue requires a MinJobAge of "
            f"at least {MIN_JOB_AGE} s, got {match[1]} s. Ask for accounting or a longer MinJobAge, "
            "or run without --slurm inside one allocation"
        )
    return "squeue"


def _query_slurm(*command: str) -> str | None:
    """Return the output of `command`, or None if it fails; a dry run needs no SLURM."""
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=QUERY_TIMEOUT
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
