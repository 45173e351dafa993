"""Select the jets and assign them to the splits."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.core.jets import Selection
    from unsculpt.core.splits import SPLITS, SplitOptions
    from unsculpt.stages.samples import JetClassFiles, split_samples

    split_samples(
        classes=[
            JetClassFiles(name, job.get_input_paths(f"class_{name}"), where)
            for name, where in job.params.classes
        ],
        split_paths=[job.get_output_path(name) for name in SPLITS],
        seed=job.params.seed,
        selection=Selection.from_mapping(job.params.selection),
        options=SplitOptions.from_mapping(job.params.options),
    )
