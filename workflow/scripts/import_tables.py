"""Split one group of the user's score tables into a fit and a test table."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.columns import Columns
    from unsculpt.datasets.file_groups import FileGroup
    from unsculpt.stages.table_import import import_group

    import_group(
        group=FileGroup.from_mapping(job.params.group),
        fit_path=job.get_output_path("fit"),
        test_path=job.get_output_path("test"),
        summary_path=job.get_output_path("summary"),
        columns=Columns.from_mapping(job.params.columns),
        against=job.params.against,
        needs_sum_of_weights=job.params.needs_sum_of_weights,
        fit_fraction=job.params.fit_fraction,
        seed=job.params.seed,
    )
