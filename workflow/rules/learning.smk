# The experiments of the slides, as (problem, model).
SIZE_SCANS = [("one_sample", "network"), ("one_sample", "catboost"), ("two_samples", "catboost")]
SCAN_OPTION_NAMES = {"network": {"sizes", "epochs"}, "catboost": {"catboost_sizes", "trees"}}


rule learning_curves:
    """Train a network on sWeighted toy data with each loss, without early stopping."""
    output:
        result="results/metrics/learning_curves.json",
    log:
        "results/logs/learning_curves.log",
    benchmark:
        "results/benchmarks/learning_curves.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(2000),
        runtime=scale_resource(15),
        **get_slurm_resources(gpu=True),
    params:
        rerun=lambda w: get_rerun_params("learning_curves"),
        options=as_params(settings.sweights_study.model_dump(include={"signal_share", "curve_size", "curve_epochs"})),
        seed=settings.seed,
        device=settings.device,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/learning_curves.py"


rule size_scan:
    """Measure the AUC against the training size for one seed. The networks are too small to benefit from a GPU."""
    output:
        result="results/metrics/size_scans/{problem}-{model}-{repetition}.json",
    log:
        "results/logs/size_scan/{problem}-{model}-{repetition}.log",
    benchmark:
        "results/benchmarks/size_scan/{problem}-{model}-{repetition}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(lambda w: 2000 + max(get_scan_sizes(w)) / 1000),
        runtime=scale_resource(estimate_scan_minutes),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("size_scan"),
        problem="{problem}",
        model="{model}",
        options=lambda w: settings.sweights_study.model_dump(mode="json", include={"signal_share", *SCAN_OPTION_NAMES[w.model]}),
        seed=lambda w: (settings.seed + int(w.repetition)) % 2**32,
        device="cpu",
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/size_scan.py"


rule size_summary:
    """Average the scans over their seeds."""
    input:
        scans=[
            rules.size_scan.output.result.format(problem=problem, model=model, repetition=repetition)
            for problem, model in SIZE_SCANS
            for repetition in range(settings.sweights_study.seeds)
        ],
    output:
        result="results/metrics/training_size.json",
    log:
        "results/logs/size_summary.log",
    benchmark:
        "results/benchmarks/size_summary.tsv"
    localrule: True
    threads: 1
    resources:
        mem_mb=scale_resource(500),
        runtime=scale_resource(5),
    params:
        rerun=lambda w: get_rerun_params("size_summary"),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/size_summary.py"


rule sweights_study:
    """Target: the AUC against the training size, in the three experiments of the slides."""
    input:
        "results/sweights_study.html",
