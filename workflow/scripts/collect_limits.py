"""Merge the limits of one discriminant."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.search import collect_limits

    collect_limits(
        limit_paths={name: job.get_input_paths(f"limits_{name}") for name in job.params.decorrelators},
        output_path=job.get_output_path("result"),
    )
