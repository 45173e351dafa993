"""Write the metrics of one tagger that was decorrelated in training."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.evaluation.options import EvaluationSettings
    from unsculpt.metrics.options import MetricsOptions
    from unsculpt.stages.evaluation import write_metrics

    write_metrics(
        table_paths=job.get_input_paths("tables"),
        output_path=job.get_output_path("result"),
        columns=job.params.columns,
        options=MetricsOptions.from_mapping(job.params.options),
        settings=EvaluationSettings.from_mapping(job.params.evaluation_settings),
        seed=job.params.seed,
    )
