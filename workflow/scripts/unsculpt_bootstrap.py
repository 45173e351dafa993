"""The first import of every rule's script: it makes unsculpt importable and gives `snakemake` a type.

Snakemake appends this directory to `sys.path`, so an installed package of the same name would take
precedence over this module; hence the prefix.
"""

import os
import sys

import __main__

# A conda environment holds only the dependencies. The path is appended so that they take precedence.
sys.path.append(os.environ["UNSCULPT_PARENT"])

from unsculpt.stages.job import SnakemakeContext, run_job

__all__ = ["run_job", "snakemake"]

# Snakemake defines this variable in a preamble to the script.
snakemake: SnakemakeContext = __main__.snakemake
