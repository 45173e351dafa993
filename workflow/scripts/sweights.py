"""Fit the mass of pseudo-data and write its sWeights."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.splot.options import PseudoDataOptions
    from unsculpt.stages.closure import weight_pseudo_data

    weight_pseudo_data(
        fit_split_path=job.get_input_path("fit"),
        test_split_path=job.get_input_path("test"),
        weights_path=job.get_output_path("weights"),
        mass_fit_path=job.get_output_path("mass_fit"),
        result_path=job.get_output_path("result"),
        unit=job.params.unit,
        options=PseudoDataOptions.from_mapping(job.params.options),
        seed=job.params.seed,
        mass_column=job.params.mass_column,
    )
