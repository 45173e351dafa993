"""Memory, runtime and SLURM resources of the rules."""


def scale_resource(base, per_input_gb=0, per_million_values=0, count_values=None):
    """Return a resource function: `base` plus terms for the size of the input, doubled on each retry.

    `base` is a number, or a function of the wildcards. `count_values(wildcards, input)` returns the rows
    times the columns that the job holds; memory follows that, because a file can have many more columns.
    """

    def compute_amount(wildcards, input, attempt):
        amount = base(wildcards) if callable(base) else base
        if per_input_gb:
            amount += per_input_gb * input.size_mb / 1000
        # A cluster job evaluates its resources again, when they have already been allocated.
        if per_million_values and workflow.is_main_process:
            amount += per_million_values * count_values(wildcards, input) / 1e6
        return round(amount * 2 ** (attempt - 1))

    return compute_amount


def count_input_rows(paths):
    """Return the total number of rows in some of the workflow's own tables."""
    from unsculpt.io.hdf5_tables import count_rows

    # Snakemake postpones a resource on a FileNotFoundError with the name of an input, which h5py omits.
    for path in paths:
        os.stat(path)
    return sum(map(count_rows, paths))


def count_decorrelator_values(wildcards, input):
    """Return the number of scores, conditions and weights that a decorrelator reads from `input.tables`."""
    decorrelator = get_decorrelator_config(wildcards)
    return count_input_rows(input.tables) * (len(decorrelator.scores) + len(decorrelator.conditions) + 1)


def count_rival_values(wildcards, input):
    """Return the number of values in the score, the mass and the label of `input.tables`."""
    return count_input_rows(input.tables) * 3


def count_training_values(wildcards, input):
    """Return the number of labels and masses in `input.jets`; the constituents are read in blocks."""
    return count_input_rows([input.jets]) * 2


def count_table_values(path):
    """Return the number of values in all columns of one of the workflow's own tables."""
    from unsculpt.io.hdf5_tables import read_table

    return count_input_rows([path]) * len(read_table(path, slice(0)))


def count_split_values(wildcards, input):
    return count_table_values(input.fit) + count_table_values(input.test)


def count_largest_group_values(wildcards, input):
    """Return the number of values in the largest of `input.tables`, which are read one at a time."""
    return max(map(count_table_values, input.tables))


def count_pseudo_data_values(wildcards, input):
    return count_table_values(input.files[0])


def count_group_values(wildcards, input):
    """Return the number of values that `tables` selects from one group of the user's files."""
    from unsculpt.datasets.columns import Columns
    from unsculpt.datasets.loader import list_score_expressions
    from unsculpt.datasets.table_sizes import estimate_value_count

    group = plan.tables.groups[wildcards.group]
    columns = Columns.from_mapping(plan.tables.get_columns(group.role))
    expressions = list_score_expressions(columns, plan.tables.against)
    return estimate_value_count(group.list_sources(), expressions, columns.tree)


def count_classifier_values(wildcards, input):
    """Return the number of masses and features in the files of `data_sweights`."""
    from unsculpt.datasets.inputs import resolve_inputs, select_samples
    from unsculpt.datasets.table_sizes import estimate_value_count
    from unsculpt.io.expressions import split_name

    data = settings.data_sweights
    expressions = [data.mass, *(split_name(entry)[1] for entry in plan.data_classifier_fields["features"])]
    return estimate_value_count(select_samples(resolve_inputs(data.files)), expressions, data.tree)


def estimate_fit_minutes(wildcards):
    """Return the runtime limit of a decorrelator's fit, without the term for the input size."""
    options = get_decorrelator_config(wildcards).options
    if options.get("recipe") != "paper":
        return 15
    # Without `steps` the full schedule runs, which gets the upper limit.
    training_minutes = options["steps"] / 100 if options["steps"] else 600
    return 15 + min(training_minutes, 600)


def get_scan_sizes(wildcards):
    """Return the training sizes of a size scan's model."""
    study = settings.sweights_study
    return study.sizes if wildcards.model == "network" else study.catboost_sizes


def estimate_scan_minutes(wildcards):
    """Return the runtime limit of a size scan, which is about four times its measured CPU time."""
    study = settings.sweights_study
    minutes_per_row = study.epochs / 500_000 if wildcards.model == "network" else study.trees / 2_000_000
    return 15 + sum(get_scan_sizes(wildcards)) * minutes_per_row


def get_slurm_resources(gpu=False):
    """Return the resources that the config section `slurm` sets; with `device: cpu` no job gets a GPU."""
    resources = settings.slurm.get_resources(gpu and settings.device != "cpu")
    return {name: value for name, value in resources.items() if value}


def get_fit_slurm_resources():
    """Return the same resources as functions of the wildcards, because each decorrelator has a device."""

    def get_resource(name):
        return lambda w: settings.slurm.get_resources(get_decorrelator_config(w).options["device"] != "cpu")[name]

    cpu_resources, gpu_resources = map(settings.slurm.get_resources, (False, True))
    # An unset resource is omitted, so that --default-resources applies to it.
    return {name: get_resource(name) for name in gpu_resources if cpu_resources[name] or gpu_resources[name]}
