"""Fit the mass of the user's candidates and write their sWeights."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.inputs import resolve_inputs
    from unsculpt.splot.table_options import SWeightsOptions
    from unsculpt.stages.data_sweights import weight_data

    weight_data(
        sources=resolve_inputs(job.params.files),
        output_directory=job.get_output_path("tables"),
        mass_fit_path=job.get_output_path("mass_fit"),
        result_path=job.get_output_path("result"),
        feature_result_paths=job.get_output_paths("features"),
        options=SWeightsOptions.from_mapping(job.params.options),
    )
