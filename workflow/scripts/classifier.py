"""Train a classifier on sWeighted rows: those of the user's `files`, or else of the pseudo-data."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.inputs import resolve_inputs
    from unsculpt.splot.classifiers.options import TrainOptions
    from unsculpt.stages.data_sweights import fit_classifier

    fit_classifier(
        sources=resolve_inputs(job.params.files) if job.params.files else job.get_input_paths("files"),
        model_path=job.get_output_path("model"),
        result_path=job.get_output_path("result"),
        options=TrainOptions.from_mapping(job.params.options | {"fit_path": job.get_input_path("mass_fit")}),
    )
