rule data_sweights:
    """Fit the mass of the user's candidates, and write their sWeights in one file per input."""
    input:
        files=[str(path) for path in settings.data_sweights.local_paths],
    output:
        tables=directory("results/data_sweights/tables"),
        mass_fit="results/data_sweights/mass_fit.json",
        result="results/metrics/data_sweights.json",
        features=get_metrics_paths(plan.data_feature_results),
    log:
        "results/logs/data_sweights.log",
    benchmark:
        "results/benchmarks/data_sweights.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1500),
        runtime=scale_resource(15, per_input_gb=5),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_candidate_rerun_params("data_sweights"),
        files=lambda w: list(settings.data_sweights.files),
        options=as_params(settings.data_sweights.stage_fields),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/data_sweights.py"


rule data_classifier:
    """Train a classifier of the components on the user's candidates."""
    input:
        files=rules.data_sweights.input.files,
        mass_fit=rules.data_sweights.output.mass_fit,
    output:
        model="results/models/data_classifier.safetensors",
        result="results/metrics/data_classifier.json",
    log:
        "results/logs/data_classifier.log",
    benchmark:
        "results/benchmarks/data_classifier.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(2500, per_million_values=30, count_values=count_classifier_values),
        runtime=scale_resource(30, per_input_gb=60),
        **get_slurm_resources(gpu=True),
    params:
        rerun=lambda w: get_candidate_rerun_params("classifier"),
        files=lambda w: list(settings.data_sweights.files),
        options=lambda w: plan.data_classifier_fields,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/classifier.py"
