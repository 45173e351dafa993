"""Write the cut of each working point."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.file_groups import Normalization
    from unsculpt.stages.search_inputs import load_template_options
    from unsculpt.stages.table_import import load_sources
    from unsculpt.stages.template_merging import write_cuts

    write_cuts(
        sources=load_sources(
            job.get_input_paths("summaries"), Normalization.from_mapping(job.params.normalization)
        ),
        score_histogram_paths=job.get_input_paths("scores"),
        output_path=job.get_output_path("cuts"),
        options=load_template_options(job.params.options, job.get_input_paths("mass_range")),
    )
