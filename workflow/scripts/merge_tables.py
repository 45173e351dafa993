"""Join one split of the groups of the user's score tables."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.file_groups import Normalization
    from unsculpt.stages.table_import import merge_groups

    merge_groups(
        table_paths=job.get_input_paths("tables"),
        summary_paths=job.get_input_paths("summaries"),
        output_path=job.get_output_path("table"),
        schema_path=job.get_output_path("schema"),
        normalization=Normalization.from_mapping(job.params.normalization),
        labels=job.params.labels,
    )
