rule simulate:
    """Simulate one seeded shard of jets with Pythia, in the JetClass (.root) or the RODEM (.h5) layout."""
    input:
        require_pythia,
    output:
        jets="results/samples/{jet_class}_{shard}.{suffix}",
    log:
        "results/logs/simulate/{jet_class}_{shard}.{suffix}.log",
    benchmark:
        "results/benchmarks/simulate/{jet_class}_{shard}.{suffix}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1000 + settings.simulation.shard_size / 50),
        runtime=scale_resource(10 + settings.simulation.shard_size / 1000),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("simulate"),
        jet_class="{jet_class}",
        shard_index=lambda w: int(w.shard),
        jet_count=lambda w: settings.simulation.compute_shard_sizes(w.jet_class)[int(w.shard)],
        seed=settings.seed,
        selection=as_params(settings.selection),
        physics=as_params(settings.simulation.physics),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/simulate.py"


rule split:
    """Select the jets, and assign them to disjoint splits."""
    input:
        unpack(get_sample_paths),
    output:
        train="results/splits/train.h5",
        fit="results/splits/fit.h5",
        test="results/splits/test.h5",
    log:
        "results/logs/split.log",
    benchmark:
        "results/benchmarks/split.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(2000),
        runtime=scale_resource(10, per_input_gb=3),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("split", *FORMAT_MODULES, user_paths=settings.input_paths),
        classes=get_class_selections,
        seed=settings.seed,
        selection=as_params(settings.selection),
        options=as_params(settings.splits),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/split.py"
