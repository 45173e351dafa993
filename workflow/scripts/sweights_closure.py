"""Run the closure test of the sWeights."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.splot.options import PseudoDataOptions
    from unsculpt.stages.closure import measure_closure

    measure_closure(
        fit_split_path=job.get_input_path("fit"),
        test_split_path=job.get_input_path("test"),
        flat_path=job.get_input_path("flat"),
        result_path=job.get_output_path("result"),
        score_name=job.params.score,
        options=PseudoDataOptions.from_mapping(job.params.options),
        seed=job.params.seed,
        mass_column=job.params.mass_column,
    )
