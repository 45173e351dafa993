use rule train_tagger as train_rival with:
    output:
        tagger="results/rivals/{rival}/tagger.safetensors",
    log:
        "results/logs/train_rival/{rival}.log",
    benchmark:
        "results/benchmarks/train_rival/{rival}.tsv"
    params:
        rerun=lambda w: get_rerun_params("train_tagger"),
        thread_count=settings.threads,
        seed=settings.seed,
        device=settings.device,
        options=lambda w: settings.tagger.model_dump() | {"decorrelation": plan.rivals[w.rival].model_dump()},


use rule score as score_rival with:
    input:
        jets="results/splits/{split}.h5",
        tagger="results/rivals/{rival}/tagger.safetensors",
    output:
        scores="results/rivals/{rival}/{split}.h5",
    log:
        "results/logs/score_rival/{rival}-{split}.log",
    benchmark:
        "results/benchmarks/score_rival/{rival}-{split}.tsv"


rule measure_rival:
    """Measure flatness and separation of a tagger that was decorrelated in training."""
    input:
        tables=["results/rivals/{rival}/test.h5"],
    output:
        result="results/metrics/rivals/{rival}.json",
    log:
        "results/logs/measure_rival/{rival}.log",
    benchmark:
        "results/benchmarks/measure_rival/{rival}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1500, per_million_values=100, count_values=count_rival_values),
        runtime=scale_resource(10, per_input_gb=20),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("measure_rival"),
        columns=as_params(plan.get_columns((settings.signal_score_name,)) | {"label": "label"}),
        options=as_params(settings.metrics),
        evaluation_settings=lambda w: plan.evaluation_settings | {"in_training": plan.rivals[w.rival].model_dump()},
        seed=settings.seed,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/measure_rival.py"


rule costs:
    """Collect the training times from the benchmark files."""
    input:
        benchmarks=list(get_training_benchmark_paths().values()),
    output:
        result="results/metrics/costs.json",
    log:
        "results/logs/costs.log",
    benchmark:
        "results/benchmarks/costs.tsv"
    localrule: True
    threads: 1
    resources:
        mem_mb=scale_resource(500),
        runtime=scale_resource(5),
    params:
        rerun=lambda w: get_rerun_params("costs"),
        job_labels=list(get_training_benchmark_paths()),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/costs.py"


rule rivals:
    """Target: planing, DisCo, MoDe and an adversary at several strengths, compared with the decorrelators."""
    input:
        "results/rivals.html",
