"""The workflow from jets to tagger scores, sWeights, decorrelators, metrics, figures and a report."""

from snakemake.utils import min_version

min_version("9.0")


configfile: "config/config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/resources.smk"


rule all:
    input:
        get_final_paths,


include: "workflow/rules/decorrelate.smk"
include: "workflow/rules/metrics.smk"
include: "workflow/rules/learning.smk"
include: "workflow/rules/report.smk"


if settings.tables:

    include: "workflow/rules/tables.smk"

else:

    include: "workflow/rules/samples.smk"
    include: "workflow/rules/tagger.smk"
    include: "workflow/rules/rivals.smk"


if plan.searches:

    include: "workflow/rules/group_templates.smk" if settings.tables else "workflow/rules/class_templates.smk"
    include: "workflow/rules/search.smk"


if settings.pseudo_data:

    include: "workflow/rules/sweights.smk"


if settings.data_sweights:

    include: "workflow/rules/data_sweights.smk"
