"""Write the templates, the workspace and the limits of each working point."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.file_groups import Normalization
    from unsculpt.datasets.inputs import resolve_inputs
    from unsculpt.io.json_files import write_json
    from unsculpt.stages.search import write_search
    from unsculpt.stages.search_inputs import load_template_options
    from unsculpt.stages.table_import import load_sources

    sources = (
        load_sources(job.get_input_paths("summaries"), Normalization.from_mapping(job.params.normalization))
        if job.params.normalization
        else resolve_inputs([job.get_input_path("dataset")])
    )
    options = load_template_options(job.params.options, job.get_input_paths("mass_range"))
    for rejection, workspace_path, result_path in zip(
        options.rejections, job.get_output_paths("workspaces"), job.get_output_paths("results"), strict=True
    ):
        result = write_search(
            sources=sources,
            partial_paths=job.get_input_paths("templates"),
            output_directory=workspace_path.parent,
            options=options,
            rejection=rejection,
            unblind=job.params.unblind,
            signals=job.params.signals,
        )
        write_json(result_path, result)
        job.log_warnings(f"rejection {rejection}: {note}" for note in result.notes)
