"""Export one decorrelator."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.export import export_model

    result = export_model(
        model=job.get_input_path("model"),
        path=job.get_output_path("export"),
        working_points=job.params.working_points,
    )
    job.log_result(result)
