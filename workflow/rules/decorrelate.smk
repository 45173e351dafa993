rule fit_decorrelator:
    """Fit one decorrelator on the fit split, which contains only background, or else only data."""
    input:
        tables=lambda w: [get_score_path(w, "fit")],
        base_models=get_base_model_paths,
        schemas=["results/scores/fit_schema.json"] if plan.tables else [],
    output:
        model=SPLIT_MODEL_PATH,
        user_models=[USER_MODEL_PATH] if plan.tables else [],
    log:
        "results/logs/fit_decorrelator/{decorrelator}.log",
    benchmark:
        "results/benchmarks/fit_decorrelator/{decorrelator}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(3000, per_million_values=100, count_values=count_decorrelator_values),
        runtime=scale_resource(estimate_fit_minutes, per_input_gb=30),
        **get_fit_slurm_resources(),
    params:
        rerun=lambda w: get_fit_rerun_params("fit_decorrelator", w),
        columns=get_decorrelator_columns,
        method=lambda w: get_decorrelator_config(w).method,
        options=lambda w: get_decorrelator_config(w).options,
        blind_column=lambda w: plan.get_blind_column(w.decorrelator),
        blind_on=lambda w: get_decorrelator_config(w).blind_on,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/fit_decorrelator.py"


rule apply_decorrelator:
    """Write the flat scores of the test split, in the order of its rows."""
    input:
        model=rules.fit_decorrelator.output.model,
        table=lambda w: get_score_path(w, "test"),
    output:
        flat="results/flat/{decorrelator}.h5",
    log:
        "results/logs/apply_decorrelator/{decorrelator}.log",
    benchmark:
        "results/benchmarks/apply_decorrelator/{decorrelator}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1500),
        runtime=scale_resource(10, per_input_gb=2),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("apply_decorrelator"),
        device="cpu",
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/apply_decorrelator.py"


rule export:
    """Write one decorrelator for ONNX Runtime or correctionlib."""
    input:
        model=USER_MODEL_PATH,
    output:
        export="results/exports/{decorrelator}{export_suffix}",
    log:
        "results/logs/export/{decorrelator}{export_suffix}.log",
    benchmark:
        "results/benchmarks/export/{decorrelator}{export_suffix}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(2000),
        runtime=scale_resource(15),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("export"),
        working_points=lambda w: get_export_working_points(settings, get_decorrelator_config(w), w.export_suffix),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/export.py"
