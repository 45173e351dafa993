rule measure:
    """Measure flatness and separation on the test split, before and after one decorrelator."""
    input:
        model=rules.fit_decorrelator.output.model,
        tables=lambda w: [get_score_path(w, "test")],
    output:
        result="results/metrics/decorrelators/{decorrelator}.json",
    log:
        "results/logs/measure/{decorrelator}.log",
    benchmark:
        "results/benchmarks/measure/{decorrelator}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1500, per_million_values=100, count_values=count_decorrelator_values),
        runtime=scale_resource(10, per_input_gb=20),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("measure"),
        columns=lambda w: get_decorrelator_columns(w) | {"label": "label"},
        options=as_params(settings.metrics),
        evaluation_settings=lambda w: plan.evaluation_settings,
        seed=settings.seed,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/measure.py"


rule collect_metrics:
    """Merge the metrics files of the report into one."""
    input:
        decorrelators=get_metrics_paths(plan.pages["report"].compared_results),
        sections=get_metrics_paths(plan.pages["report"].section_results),
    output:
        metrics="results/metrics.json",
    log:
        "results/logs/collect_metrics.log",
    benchmark:
        "results/benchmarks/collect_metrics.tsv"
    localrule: True
    threads: 1
    resources:
        mem_mb=scale_resource(500),
        runtime=scale_resource(5),
    params:
        rerun=lambda w: get_rerun_params("collect_metrics"),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/collect_metrics.py"
