"""Apply one decorrelator to one group of the user's files."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.file_groups import FileGroup
    from unsculpt.stages.application import apply_decorrelator

    result = apply_decorrelator(
        model_path=job.get_input_path("model"),
        sources=FileGroup.from_mapping(job.params.group).list_tables(),
        output_path=job.get_output_paths("friends")[0].parents[job.params.path_depth - 1],
        device="cpu",
        column_overrides={"tree": job.params.tree},
        input_root=job.params.input_root,
    )
    job.log_result(result)
