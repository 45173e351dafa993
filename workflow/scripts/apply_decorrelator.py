"""Apply one decorrelator to the test split."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.application import apply_decorrelator

    result = apply_decorrelator(
        model_path=job.get_input_path("model"),
        sources=[job.get_input_path("table")],
        output_path=job.get_output_path("flat"),
        device=job.params.device,
    )
    job.log_result(result)
