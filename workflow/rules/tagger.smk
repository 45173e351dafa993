rule train_tagger:
    """Train the Particle Transformer."""
    input:
        jets="results/splits/train.h5",
    output:
        tagger="results/models/tagger.safetensors",
    log:
        "results/logs/train_tagger.log",
    benchmark:
        "results/benchmarks/train_tagger.tsv"
    threads: settings.threads
    resources:
        mem_mb=scale_resource(
            4000 + settings.tagger.jets_in_memory / 200, per_million_values=70, count_values=count_training_values
        ),
        runtime=scale_resource(20, per_input_gb=5 * settings.tagger.epochs),
        **get_slurm_resources(gpu=True),
    params:
        rerun=lambda w: get_rerun_params("train_tagger"),
        thread_count=settings.threads,
        seed=settings.seed,
        device=settings.device,
        options=as_params(settings.tagger),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/train_tagger.py"


rule score:
    """Compute the class probabilities of one split."""
    input:
        jets="results/splits/{split}.h5",
        tagger=rules.train_tagger.output.tagger,
    output:
        scores="results/scores/{split}.h5",
    log:
        "results/logs/score/{split}.log",
    benchmark:
        "results/benchmarks/score/{split}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(4000),
        runtime=scale_resource(10, per_input_gb=5),
        **get_slurm_resources(gpu=True),
    params:
        rerun=lambda w: get_rerun_params("score"),
        score_names=list(settings.score_names),
        device=settings.device,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/score.py"
