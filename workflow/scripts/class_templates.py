"""Find the cuts and fill the templates of the test split, in one job to load PyTorch only once."""

from unsculpt_bootstrap import run_job, snakemake

with run_job(snakemake) as job:
    from unsculpt.datasets.inputs import resolve_inputs
    from unsculpt.stages.search_inputs import load_template_options
    from unsculpt.stages.template_filling import write_partial_templates, write_score_histograms
    from unsculpt.stages.template_merging import write_cuts

    sources = resolve_inputs([job.get_input_path("dataset")])
    model_path = job.get_input_path("model")
    scores_path, cuts_path, templates_path = map(job.get_output_path, ("scores", "cuts", "templates"))
    options = load_template_options(job.params.options, job.get_input_paths("mass_range"))
    write_score_histograms(sources, model_path, scores_path, options)
    write_cuts(sources, [scores_path], cuts_path, options)
    write_partial_templates(sources, model_path, cuts_path, templates_path, options)
