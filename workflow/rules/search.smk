rule mass_range:
    """Choose the mass range of the templates from the background, unless the config sets it."""
    input:
        table="results/scores/fit.h5",
    output:
        result="results/templates/mass_range.json",
    log:
        "results/logs/mass_range.log",
    benchmark:
        "results/benchmarks/mass_range.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(500, per_million_values=25, count_values=lambda w, input: count_table_values(input.table)),
        runtime=scale_resource(10),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("mass_range"),
        mass_column=lambda w: plan.mass_column,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/mass_range.py"


rule search:
    """Merge the templates, and write the pyhf workspace and the limits of each working point."""
    input:
        unpack(get_search_inputs),
        mass_range=get_mass_range_paths,
    output:
        **get_search_outputs(sorted(set(settings.template_options.rejections))),
    log:
        "results/logs/search/{decorrelator}/{discriminant}.log",
    benchmark:
        "results/benchmarks/search/{decorrelator}/{discriminant}.tsv"
    wildcard_constraints:
        decorrelator=make_decorrelator_regex(is_ddt=False),
    threads: 1
    resources:
        mem_mb=scale_resource(1500),
        runtime=scale_resource(30),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("search"),
        options=get_template_fields,
        normalization=lambda w: plan.tables and plan.tables.get_normalization(plan.search_roles).model_dump(),
        unblind=settings.template_options.unblind,
        signals=lambda w: list(plan.searches[w.discriminant][w.decorrelator].signals),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/search.py"


# Each DDT has a working point of its own.
use rule search as ddt_search with:
    output:
        **get_search_outputs(["{rejection}"]),
    log:
        "results/logs/search/{decorrelator}/{discriminant}/{rejection}.log",
    benchmark:
        "results/benchmarks/search/{decorrelator}/{discriminant}/{rejection}.tsv"
    wildcard_constraints:
        decorrelator=make_decorrelator_regex(is_ddt=True),


rule collect_limits:
    """Merge the limits of all decorrelators and working points for one discriminant."""
    input:
        unpack(get_limit_paths),
    output:
        result="results/metrics/limits_{discriminant}.json",
    log:
        "results/logs/collect_limits/{discriminant}.log",
    benchmark:
        "results/benchmarks/collect_limits/{discriminant}.tsv"
    localrule: True
    threads: 1
    resources:
        mem_mb=scale_resource(500),
        runtime=scale_resource(5),
    params:
        rerun=lambda w: get_rerun_params("collect_limits"),
        decorrelators=lambda w: list(plan.searches[w.discriminant]),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/collect_limits.py"
