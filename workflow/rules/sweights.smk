rule sweights:
    """Mix signal with background, fit the mass, and write each jet's sWeights."""
    input:
        fit="results/scores/fit.h5",
        test="results/scores/test.h5",
    output:
        weights="results/sweights/weights.h5",
        mass_fit="results/sweights/mass_fit.json",
        result="results/metrics/sweights.json",
    log:
        "results/logs/sweights.log",
    benchmark:
        "results/benchmarks/sweights.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1000, per_million_values=24, count_values=count_split_values),
        runtime=scale_resource(10),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("sweights"),
        unit=lambda w: settings.tables.unit if settings.tables else "GeV",
        options=as_params(settings.pseudo_data.model_dump(exclude={"classifier"})),
        seed=settings.seed,
        mass_column=lambda w: plan.mass_column,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/sweights.py"


rule sweights_closure:
    """Measure the signal efficiency of cuts on the raw and the flat score using only the mass."""
    input:
        fit="results/scores/fit.h5",
        test="results/scores/test.h5",
        flat=lambda w: f"results/flat/{plan.closure.decorrelator_name}.h5",
    output:
        result="results/metrics/closure.json",
    log:
        "results/logs/sweights_closure.log",
    benchmark:
        "results/benchmarks/sweights_closure.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1000, per_million_values=24, count_values=count_split_values),
        runtime=scale_resource(10),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("sweights_closure"),
        score=lambda w: plan.closure.score_name,
        options=as_params(settings.pseudo_data.model_dump(exclude={"classifier"})),
        seed=settings.seed,
        mass_column=lambda w: plan.mass_column,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/sweights_closure.py"


rule pseudo_data_classifier:
    """Train a classifier of signal and background on the pseudo-data, without its labels."""
    input:
        files=[rules.sweights.output.weights],
        mass_fit=rules.sweights.output.mass_fit,
    output:
        model="results/models/pseudo_data_classifier.safetensors",
        result="results/metrics/pseudo_data_classifier.json",
    log:
        "results/logs/pseudo_data_classifier.log",
    benchmark:
        "results/benchmarks/pseudo_data_classifier.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(2500, per_million_values=24, count_values=count_pseudo_data_values),
        runtime=scale_resource(30, per_input_gb=60),
        **get_slurm_resources(gpu=True),
    params:
        rerun=lambda w: get_rerun_params("classifier"),
        files=[],
        options=lambda w: plan.pseudo_data_classifier_fields,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/classifier.py"
