rule import_tables:
    """Divide the selected rows of one group of the user's files into a fit split and a test split."""
    input:
        tables=lambda w: get_group_input_paths(w.group),
    output:
        fit="results/groups/{group}/fit.h5",
        test="results/groups/{group}/test.h5",
        summary="results/groups/{group}/summary.json",
    log:
        "results/logs/import_tables/{group}.log",
    benchmark:
        "results/benchmarks/import_tables/{group}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(2000, per_million_values=80, count_values=count_group_values),
        runtime=scale_resource(10, per_input_gb=3),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_group_rerun_params("import_tables", w.group),
        group=lambda w: get_group_fields(w.group),
        columns=lambda w: plan.tables.get_columns(plan.tables.groups[w.group].role),
        against=lambda w: plan.tables.against,
        needs_sum_of_weights=lambda w: plan.tables.needs_sum_of_weights(w.group),
        # No tagger is trained, so its fraction is divided between the other two splits.
        fit_fraction=settings.splits.qcd_fit / (1 - settings.splits.qcd_train),
        seed=settings.seed,
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/import_tables.py"


rule merge_tables:
    """Join one split of all groups, and normalize the weights of each sample."""
    input:
        tables=lambda w: get_group_paths(f"{MERGED_TABLES[w.merged_table].split}.h5", get_merged_roles(w)),
        summaries=lambda w: get_group_paths("summary.json", get_merged_roles(w)),
    output:
        table="results/scores/{merged_table}.h5",
        schema="results/scores/{merged_table}_schema.json",
    log:
        "results/logs/merge_tables/{merged_table}.log",
    benchmark:
        "results/benchmarks/merge_tables/{merged_table}.tsv"
    threads: 1
    resources:
        mem_mb=scale_resource(1000, per_million_values=24, count_values=count_largest_group_values),
        runtime=scale_resource(10, per_input_gb=1),
        **get_slurm_resources(),
    params:
        rerun=lambda w: get_rerun_params("merge_tables"),
        normalization=lambda w: plan.tables.get_normalization(get_merged_roles(w)).model_dump(),
        labels=lambda w: plan.tables.get_labels(get_merged_roles(w)),
    conda:
        "../../envs/conda.yaml"
    script:
        "../scripts/merge_tables.py"


use rule checksums as group_checksums with:
    input:
        files=lambda w: get_group_input_paths(w.group),
    output:
        result="results/groups/{group}/checksums.json",
    log:
        "results/logs/group_checksums/{group}.log",
    benchmark:
        "results/benchmarks/group_checksums/{group}.tsv"
    localrule: False
    params:
        rerun=lambda w: get_rerun_params("checksums", user_paths=plan.tables.list_local_paths(w.group)),


# The outputs of a rule cannot depend on a wildcard, so each group of files has a rule.
for group_name in friend_paths:

    rule:
        """Write the flat scores of every row of one group of files, in one file per input."""
        name:
            f"friend_trees_{group_name}"
        input:
            model=USER_MODEL_PATH,
            tables=get_group_input_paths(group_name),
        output:
            friends=get_friend_paths("{decorrelator}", group_name),
        log:
            f"results/logs/friend_trees/{{decorrelator}}/{group_name}.log",
        benchmark:
            f"results/benchmarks/friend_trees/{{decorrelator}}/{group_name}.tsv"
        threads: 1
        resources:
            mem_mb=scale_resource(1500),
            runtime=scale_resource(10, per_input_gb=3),
            **get_slurm_resources(),
        params:
            rerun=lambda w, group=group_name: get_group_rerun_params("friend_trees", group),
            group=as_params(get_group_fields(group_name)),
            input_root=lambda w: plan.tables.input_root,
            path_depth=len(friend_paths[group_name][0].parts),
            tree=lambda w: settings.tables.tree,
        conda:
            "../../envs/conda.yaml"
        script:
            "../scripts/friend_trees.py"
