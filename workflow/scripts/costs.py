"""Collect the training times from the benchmark files."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.evaluation import collect_costs

    collect_costs(
        benchmark_paths=job.get_input_paths("benchmarks"),
        output_path=job.get_output_path("result"),
        job_labels=job.params.job_labels,
    )
