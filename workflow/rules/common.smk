"""The validated config, the wildcard constraints, and the input and params functions of the rules."""

import functools
import os
import re
import sys
from pathlib import Path

from unsculpt.config.schema import Config
from unsculpt.core.jets import CLASSES
from unsculpt.decorrelate.registry import METHODS
from unsculpt.errors import UnsculptError
from unsculpt.figures.registry import FIGURES
from unsculpt.io.formats import FORMATS
from unsculpt.planning.plan import Plan
from unsculpt.planning.searches import format_search_result, get_export_working_points, list_export_suffixes
from unsculpt.planning.source_hash import PACKAGE_DIRECTORY, SourceHasher
from unsculpt.planning.tables import MERGED_TABLES
from unsculpt.planning.workflow_paths import get_workflow_directory
from unsculpt.simulate.availability import check_pythia_installed

FORMAT_MODULES = [f"unsculpt.io.formats.{name}" for name in FORMATS]
# Simulated shards alternate between the JetClass and the RODEM layout, so that a run uses both readers.
SHARD_SUFFIXES = ("root", "h5")
USER_MODEL_PATH = "results/models/decorrelators/{decorrelator}.safetensors"
CLASS_DATASET_PATH = "results/scores/classes/dataset.yaml"
SCRIPT_DIRECTORY = get_workflow_directory().joinpath("workflow", "scripts")

try:
    settings = Config.from_mapping(config)
    plan = Plan(settings)
    if workflow.is_main_process:
        plan.check_input_files()
    friend_paths = plan.tables.friend_paths if plan.tables else {}
except UnsculptError as error:
    sys.exit(f"error in the config: {error}")

# The user's files have other columns than the score tables, so each needs a copy of a model.
SPLIT_MODEL_PATH = "results/scores/models/{decorrelator}.safetensors" if plan.tables else USER_MODEL_PATH
source_hasher = SourceHasher()
# A conda environment holds only the dependencies; scripts/unsculpt_bootstrap.py adds this to sys.path.
os.environ.update(UNSCULPT_PARENT=str(PACKAGE_DIRECTORY.parent))


def make_alternation_regex(names):
    # Snakemake takes an empty constraint as none, so no names give a pattern that never matches.
    return "|".join(map(re.escape, names)) or "(?!)"


wildcard_constraints:
    decorrelator=make_alternation_regex(plan.decorrelators),
    rival=make_alternation_regex(plan.rivals),
    figure=make_alternation_regex(plan.figures),
    page=make_alternation_regex(plan.pages),
    jet_class=make_alternation_regex(CLASSES),
    shard=r"\d+",
    suffix=make_alternation_regex(SHARD_SUFFIXES),
    split="fit|test",
    merged_table=make_alternation_regex(MERGED_TABLES),
    group=r"\w+",
    discriminant=make_alternation_regex(plan.searches),
    rejection=r"[\d.e-]+",
    export_suffix=r"\.[a-z.]+",


@functools.cache
def get_rerun_params(script_name, *dynamic_modules, user_paths=()):
    """Return the values whose change must rerun a job, and that Snakemake does not track itself.

    These are the hash of the script's code, including the `dynamic_modules` that it imports by name,
    and the size and modification time of `user_paths`: Snakemake does not detect that an input was
    replaced by an older file. Rules call this in a params function, so that a cluster job, which
    parses the whole Snakefile, hashes only its script.
    """
    script_path = SCRIPT_DIRECTORY.joinpath(f"{script_name}.py")
    return {
        "source_hash": source_hasher.hash_script(script_path, dynamic_modules),
        "file_states": [(status.st_size, status.st_mtime_ns) for status in map(os.stat, user_paths)],
    }


def as_params(options):
    """Return a params function of `options` as JSON values, which Snakemake can compare between runs.

    Snakemake does not expand braces in the result of a function as wildcards.
    """
    values = options if isinstance(options, dict) else options.model_dump(mode="json")
    return lambda wildcards: values


def get_sample_paths(wildcards):
    """Return the user's files, or else the simulated shards, under the key class_NAME of each jet class."""
    if settings.samples:
        return {f"class_{name}": list(map(str, sample.list_paths())) for name, sample in settings.samples.items()}
    return {f"class_{name}": get_shard_paths(name) for name in CLASSES}


def get_class_selections(wildcards):
    """Return the name and the `where` of each jet class, by label."""
    return [[name, settings.samples[name].where if settings.samples else None] for name in settings.class_names]


def require_pythia(wildcards):
    """An input function without files: it stops a run that needs Pythia and lacks it before any job starts."""
    # With --sdm, the jobs have an environment of their own.
    if not workflow.deployment_settings.deployment_method:
        try:
            check_pythia_installed()
        except UnsculptError as error:
            sys.exit(f"error: {error}")
    return []


def get_shard_paths(jet_class):
    shard_count = len(settings.simulation.compute_shard_sizes(jet_class))
    return [
        f"results/samples/{jet_class}_{index}.{SHARD_SUFFIXES[index % len(SHARD_SUFFIXES)]}"
        for index in range(shard_count)
    ]


def get_decorrelator_config(wildcards):
    return plan.decorrelators[wildcards.decorrelator]


def get_decorrelator_columns(wildcards):
    decorrelator = get_decorrelator_config(wildcards)
    return plan.get_columns(decorrelator.scores, decorrelator.conditions)


def get_base_model_paths(wildcards):
    """Return the file of a decorrelator's base model, if it has one."""
    name = get_decorrelator_config(wildcards).base_model
    user_path = plan.base_model_paths.get(wildcards.decorrelator)
    return [str(user_path or SPLIT_MODEL_PATH.format(decorrelator=name))] if name else []


def get_fit_rerun_params(script_name, wildcards):
    user_paths = tuple(filter(None, [plan.base_model_paths.get(wildcards.decorrelator)]))
    module_name = METHODS[get_decorrelator_config(wildcards).method].module
    return get_rerun_params(script_name, module_name, user_paths=user_paths)


def get_score_path(wildcards, split):
    """Return the score table that a decorrelator reads: the main tagger's, a rival's, or that of the data."""
    if plan.is_fitted_on_data(wildcards.decorrelator):
        return f"results/scores/data_{split}.h5"
    rival = plan.stacked_rivals.get(wildcards.decorrelator)
    return f"results/rivals/{rival}/{split}.h5" if rival else f"results/scores/{split}.h5"


def get_group_paths(file_name, roles):
    """Return the file `file_name` of each group of input files that has one of `roles`."""
    return [f"results/groups/{group}/{file_name}" for group in plan.tables.select_groups(roles)]


def get_merged_roles(wildcards):
    return MERGED_TABLES[wildcards.merged_table].roles


def get_group_input_paths(group):
    return list(map(str, plan.tables.list_local_paths(group)))


def get_group_rerun_params(script_name, group):
    return get_rerun_params(script_name, *FORMAT_MODULES, user_paths=plan.tables.list_local_paths(group))


def get_group_fields(group):
    return plan.tables.groups[group].model_dump(mode="json")


def get_friend_paths(decorrelator, group):
    return [f"results/friends/{decorrelator}/{path}" for path in friend_paths[group]]


def get_template_fields(wildcards):
    return plan.get_template_fields(wildcards.decorrelator, wildcards.discriminant)


def get_mass_range_paths(wildcards):
    return [] if settings.template_options.mass_range else ["results/templates/mass_range.json"]


def get_search_inputs(wildcards):
    """Return the partial templates of a search, and the files that describe their samples."""
    name = f"{wildcards.decorrelator}/{wildcards.discriminant}"
    if not plan.tables:
        return {"templates": [f"results/templates/{name}/histograms.json"], "dataset": CLASS_DATASET_PATH}
    return {
        "templates": get_group_paths(f"{name}.json", plan.search_roles),
        "summaries": get_group_paths("summary.json", plan.search_roles),
    }


def get_search_outputs(rejections):
    """Return the files of a search, with one item per working point under each key."""
    directories = [f"{{decorrelator}}/{{discriminant}}/{rejection}" for rejection in rejections]
    return {
        "templates": [f"results/templates/{directory}/templates.root" for directory in directories],
        "workspaces": [f"results/templates/{directory}/workspace.json" for directory in directories],
        "limits": [f"results/templates/{directory}/limits.json" for directory in directories],
        "results": [f"results/metrics/searches/{directory}.json" for directory in directories],
    }


def make_decorrelator_regex(is_ddt):
    return make_alternation_regex(name for name, item in plan.decorrelators.items() if (item.method == "ddt") == is_ddt)


def get_limit_paths(wildcards):
    """Return the results of one discriminant's working points, under the key limits_NAME of each decorrelator."""
    return {
        f"limits_{name}": get_metrics_paths(
            [format_search_result(name, wildcards.discriminant, rejection) for rejection in search.rejections]
        )
        for name, search in plan.searches[wildcards.discriminant].items()
    }


def get_checksum_paths(wildcards):
    """Return the checksum files of the user's inputs."""
    group_paths = get_group_paths("checksums.json", ("background", "signal", "data")) if plan.tables else []
    return ["results/checksums.json", *group_paths]


def list_ungrouped_paths():
    """Return the user's input files that belong to no group."""
    jet_paths = filter(None, [settings.tables.dataset]) if settings.tables else settings.input_paths
    candidate_paths = settings.data_sweights.local_paths if settings.data_sweights else ()
    return (*jet_paths, *candidate_paths, *plan.base_model_paths.values())


def get_candidate_rerun_params(script_name):
    return get_rerun_params(script_name, *FORMAT_MODULES, user_paths=settings.data_sweights.local_paths)


def get_final_paths(wildcards):
    """Return the outputs of the default target."""
    paths = expand("results/{page}.html", page=["report", *settings.studies]) + ["results/metrics.json"]
    for name, decorrelator in plan.main_decorrelators.items():
        paths += [f"results/flat/{name}.h5"]
        paths += [f"results/exports/{name}{suffix}" for suffix in list_export_suffixes(settings, decorrelator)]
        paths += [path for group in friend_paths for path in get_friend_paths(name, group)]
    return paths


def get_metrics_paths(result_names):
    return expand("results/metrics/{name}.json", name=result_names)


def get_figure_paths(figures, suffix):
    return [f"results/figures/{figure.name}.{suffix}" for figure in figures]


def has_stored_metrics(page):
    """Return whether the metrics files of all figures of `page` exist."""
    return all(Path(path).exists() for figure in page.figures for path in get_metrics_paths(figure.result_names))


def get_redrawable_page_paths(wildcards):
    """Return the report, and the page of each study that has been run."""
    names = [name for name, page in plan.pages.items() if name == "report" or has_stored_metrics(page)]
    return expand("results/{page}.html", page=names)


def get_training_benchmark_paths():
    """Return the benchmark file of each training job of the rivals' page, by method and model type."""
    job_names = {("no decorrelation", "tagger"): "train_tagger"}
    for result_name in plan.pages["rivals"].compared_results:
        name = Path(result_name).name
        if name in plan.rivals:
            job_names[name, "tagger"] = f"train_rival/{name}"
            continue
        if name in plan.stacked_rivals:
            job_names[name, "tagger"] = f"train_rival/{plan.stacked_rivals[name]}"
        job_names[name, "decorrelator"] = f"fit_decorrelator/{name}"
    return {key: f"results/benchmarks/{job_name}.tsv" for key, job_name in job_names.items()}
