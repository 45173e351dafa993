"""Write one repetition's AUC as a function of the training size."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.splot.classifiers.options import StudyOptions
    from unsculpt.stages.studies import write_size_scan

    write_size_scan(
        result_path=job.get_output_path("result"),
        problem=job.params.problem,
        model=job.params.model,
        options=StudyOptions.from_mapping(job.params.options),
        seed=job.params.seed,
        device=job.params.device,
    )
