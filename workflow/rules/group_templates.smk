rule histogram_scores:
    """Histogram the flat discriminant of one group of background files."""
    input:
        model=USER_MODEL_PATH,
        tables=lambda w: get_group_input_paths(w.group),
        mass_range=get_mass_range_paths,
    output:
        scores="results/groups/{group}/{decorrelator}/{discriminant}.npz",
    log:
        "results/logs/histogram_scores/{decorrelator}/{discriminant}/{group}.log",
    benchmark:
        "results/benchmarks/histogram_scores/{decorrelator}/{discriminant}/{group}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1500),
        runtime=scale_resource(10, per_input_gb=3),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_group_rerun_params("histogram_scores", w.group),
        group=lambda w: get_group_fields(w.group),
        options=get_template_fields,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/histogram_scores.py"


rule find_cuts:
    """Merge those histograms, and find the cut of each working point."""
    input:
        scores=lambda w: get_group_paths(f"{w.decorrelator}/{w.discriminant}.npz", ["background"]),
        summaries=lambda w: get_group_paths("summary.json", ["background"]),
        mass_range=get_mass_range_paths,
    output:
        cuts="results/templates/{decorrelator}/{discriminant}/cuts.json",
    log:
        "results/logs/find_cuts/{decorrelator}/{discriminant}.log",
    benchmark:
        "results/benchmarks/find_cuts/{decorrelator}/{discriminant}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1000),
        runtime=scale_resource(15),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("find_cuts"),
        options=get_template_fields,
        normalization=lambda w: plan.tables.get_normalization(["background"]).model_dump(),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/find_cuts.py"


rule fill_templates:
    """Histogram the mass of one group of files on both sides of each cut."""
    input:
        model=USER_MODEL_PATH,
        cuts=rules.find_cuts.output.cuts,
        tables=lambda w: get_group_input_paths(w.group),
        mass_range=get_mass_range_paths,
    output:
        templates="results/groups/{group}/{decorrelator}/{discriminant}.json",
    log:
        "results/logs/fill_templates/{decorrelator}/{discriminant}/{group}.log",
    benchmark:
        "results/benchmarks/fill_templates/{decorrelator}/{discriminant}/{group}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1500),
        runtime=scale_resource(10, per_input_gb=10),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_group_rerun_params("fill_templates", w.group),
        group=lambda w: get_group_fields(w.group),
        options=get_template_fields,
        unblind=lambda w: settings.template_options.unblind and plan.tables.groups[w.group].role == "data",
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/fill_templates.py"
