"""Write the learning curve of each sWeight loss."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.splot.classifiers.options import StudyOptions
    from unsculpt.stages.studies import write_learning_curves

    write_learning_curves(
        result_path=job.get_output_path("result"),
        options=StudyOptions.from_mapping(job.params.options),
        seed=job.params.seed,
        device=job.params.device,
    )
