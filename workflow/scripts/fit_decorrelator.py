"""Fit one decorrelator."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.columns import Columns
    from unsculpt.stages.decorrelation import fit_decorrelator
    from unsculpt.stages.table_models import write_user_model

    result = fit_decorrelator(
        table_paths=job.get_input_paths("tables"),
        model_path=job.get_output_path("model"),
        columns=Columns.from_mapping(job.params.columns),
        method=job.params.method,
        options=job.params.options,
        base_model_path=next(iter(job.get_input_paths("base_models")), None),
        blind_on=job.params.blind_column,
    )
    job.log_result(result)
    for schema_path, path in zip(
        job.get_input_paths("schemas"), job.get_output_paths("user_models"), strict=True
    ):
        write_user_model(job.get_output_path("model"), schema_path, path, job.params.blind_on)
