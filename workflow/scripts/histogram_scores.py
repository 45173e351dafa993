"""Histogram the flat discriminant of one group of background files."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.file_groups import FileGroup
    from unsculpt.stages.search_inputs import load_template_options
    from unsculpt.stages.template_filling import write_score_histograms

    write_score_histograms(
        sources=FileGroup.from_mapping(job.params.group).list_sources(),
        model_path=job.get_input_path("model"),
        output_path=job.get_output_path("scores"),
        options=load_template_options(job.params.options, job.get_input_paths("mass_range")),
    )
