"""Fill the templates of one group of files."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.file_groups import FileGroup
    from unsculpt.stages.search_inputs import load_template_options
    from unsculpt.stages.template_filling import write_partial_templates

    write_partial_templates(
        sources=FileGroup.from_mapping(job.params.group).list_sources(),
        model_path=job.get_input_path("model"),
        cuts_path=job.get_input_path("cuts"),
        output_path=job.get_output_path("templates"),
        options=load_template_options(job.params.options, job.get_input_paths("mass_range")),
        unblind=job.params.unblind,
    )
