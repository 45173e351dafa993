"""The config section `slurm`."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from unsculpt.utils.options import Options


def _coerce_integer_to_string(value: Any) -> Any:
    # YAML reads an account or partition name that has only digits as an integer.
    return str(value) if type(value) is int else value


SlurmName = Annotated[str, Field(pattern=r"^[\w.,:@-]+$"), BeforeValidator(_coerce_integer_to_string)]


class SlurmOptions(Options):
    """The account, partitions and GPU type of your cluster. SLURM's default applies to an omitted key."""

    account: SlurmName | None = None
    """The account to charge."""
    partition: SlurmName | None = None
    """The partition of jobs without a GPU."""
    gpu_partition: SlurmName | None = None
    """The partition of jobs with a GPU; by default `partition`."""
    gpu_model: SlurmName | None = None
    """The GPU type, such as a100 or a100-80gb; by default any."""

    def get_resources(self, gpu: bool) -> dict[str, str | int | None]:
        """Return the Snakemake resources of a job with or without a GPU; None for those that are unset."""
        # The SLURM plugin rejects other GPU types in its resources `gpu_model` and `gres`.
        is_extra_option = gpu and not re.fullmatch(r"[\w.]*", self.gpu_model or "", re.ASCII)
        is_gpu_resource = gpu and not is_extra_option
        return {
            "slurm_account": self.account,
            "slurm_partition": (gpu and self.gpu_partition) or self.partition,
            "gpu": 1 if is_gpu_resource else None,
            "gpu_model": self.gpu_model if is_gpu_resource else None,
            "slurm_extra": f"--gpus-per-node={self.gpu_model}:1" if is_extra_option else None,
        }
