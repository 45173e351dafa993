"""Write the default mass range of the templates."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.stages.search_inputs import write_mass_range

    write_mass_range(
        fit_split_path=job.get_input_path("table"),
        mass_column=job.params.mass_column,
        output_path=job.get_output_path("result"),
    )
