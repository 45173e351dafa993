"""Merge the metrics files of the report."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.evaluation import collect_metrics

    collect_metrics(
        decorrelator_paths=job.get_input_paths("decorrelators"),
        section_paths=job.get_input_paths("sections"),
        output_path=job.get_output_path("metrics"),
    )
