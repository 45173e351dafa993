"""Write the test split as a dataset."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.search_inputs import write_class_dataset

    write_class_dataset(
        test_split_path=job.get_input_path("table"),
        dataset_path=job.get_output_path("dataset"),
        table_paths={path.stem: path for path in job.get_output_paths("tables")},
        signal_fraction=job.params.signal_fraction,
    )
