rule class_dataset:
    """Write the test split as a dataset with one sample per class."""
    input:
        table="results/scores/test.h5",
    output:
        dataset=CLASS_DATASET_PATH,
        tables=expand("results/scores/classes/{name}.h5", name=settings.class_names),
    log:
        "results/logs/class_dataset.log",
    benchmark:
        "results/benchmarks/class_dataset.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(500, per_million_values=25, count_values=lambda w, input: count_table_values(input.table)),
        runtime=scale_resource(10),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("class_dataset"),
        signal_fraction=settings.template_options.signal_share,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/class_dataset.py"


rule class_templates:
    """Find the cuts of one decorrelator on the test split, and histogram its classes."""
    input:
        model=USER_MODEL_PATH,
        dataset=rules.class_dataset.output.dataset,
        tables=rules.class_dataset.output.tables,
        mass_range=get_mass_range_paths,
    output:
        scores="results/templates/{decorrelator}/{discriminant}/scores.npz",
        cuts="results/templates/{decorrelator}/{discriminant}/cuts.json",
        templates="results/templates/{decorrelator}/{discriminant}/histograms.json",
    log:
        "results/logs/class_templates/{decorrelator}/{discriminant}.log",
    benchmark:
        "results/benchmarks/class_templates/{decorrelator}/{discriminant}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1500),
        runtime=scale_resource(10, per_input_gb=30),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("class_templates"),
        options=get_template_fields,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/class_templates.py"
