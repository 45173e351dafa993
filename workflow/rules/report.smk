rule figure:
    """Draw one figure from metrics files."""
    input:
        results=lambda w: get_metrics_paths(plan.figures[w.figure].result_names),
    output:
        pdf="results/figures/{figure}.pdf",
        png=report("results/figures/{figure}.png", caption="../report/figure.rst", category="Figures"),
    log:
        "results/logs/figure/{figure}.log",
    benchmark:
        "results/benchmarks/figure/{figure}.tsv"
    localrule: True
    threads: 1
    resources:
        mem_mb=scale_resource(1000),
        runtime=scale_resource(5),
    params:
        rerun=lambda w: get_rerun_params("figure", FIGURES[plan.figures[w.figure].kind].module),
        figure=lambda w: plan.figures[w.figure].kind,
        options=as_params(settings.figures),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/figure.py"


rule checksums:
    """Compute the checksums of the user's input files."""
    input:
        files=[str(path) for path in list_ungrouped_paths()],
    output:
        result="results/checksums.json",
    log:
        "results/logs/checksums.log",
    benchmark:
        "results/benchmarks/checksums.tsv"
    localrule: not (settings.samples or settings.data_sweights)
    threads: 1
    resources:
        mem_mb=scale_resource(500),
        runtime=scale_resource(5, per_input_gb=0.2),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("checksums", user_paths=list_ungrouped_paths()),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/checksums.py"


rule provenance:
    """Record the resolved config, the seeds, the versions and the inputs."""
    input:
        checksums=get_checksum_paths,
    output:
        result="results/provenance.json",
    log:
        "results/logs/provenance.log",
    benchmark:
        "results/benchmarks/provenance.tsv"
    localrule: True
    threads: 1
    resources:
        mem_mb=scale_resource(500),
        runtime=scale_resource(5),
    params:
        rerun=lambda w: get_rerun_params("provenance"),
        resolved_config=as_params(plan.resolved_config),
        source_hash=lambda w: source_hasher.hash_package(),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/provenance.py"


rule report:
    """Write one HTML page with the summary tables, the figures and the provenance."""
    input:
        compared=lambda w: get_metrics_paths(plan.pages[w.page].compared_results),
        sections=lambda w: get_metrics_paths(plan.pages[w.page].section_results),
        figures=lambda w: get_figure_paths(plan.pages[w.page].figures, "png"),
        pdfs=lambda w: get_figure_paths(plan.pages[w.page].figures, "pdf"),
        provenance=rules.provenance.output.result,
    output:
        page="results/{page}.html",
    log:
        "results/logs/report/{page}.log",
    benchmark:
        "results/benchmarks/report/{page}.tsv"
    localrule: True
    threads: 1
    resources:
        mem_mb=scale_resource(500),
        runtime=scale_resource(5),
    params:
        rerun=lambda w: get_rerun_params("report"),
        title=lambda w: plan.pages[w.page].title,
        planned_figures=lambda w: [tuple(figure) for figure in plan.pages[w.page].figures],
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/report.py"


rule figures:
    """Target: every figure of the default run, and of each study that has been run."""
    input:
        get_redrawable_page_paths,


rule paper:
    """Target: the paper's figures, which compare the published recipes with the default ones."""
    input:
        "results/paper.html",
