"""The schema of a dataset file: YAML that lists samples with their files, roles and cross sections."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BeforeValidator, Field, model_validator

from unsculpt.errors import InputError
from unsculpt.utils.options import OptionError, Options, Positive

DATASET_SUFFIXES = (".yaml", ".yml")

Role = Literal["background", "signal", "data"]


def _wrap_single_name(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class SampleOptions(Options):
    """One sample of a dataset file."""

    files: Annotated[tuple[str, ...], BeforeValidator(_wrap_single_name)] = Field(min_length=1)
    """Files, globs, directories and URLs; paths are relative to the dataset file."""
    role: Role
    cross_section: Positive | None = None
    """In pb. Without it the weights are not normalized."""
    sum_of_weights: Positive | None = None
    """The sum over all generated events; by default it is read from the files."""

    @model_validator(mode="after")
    def _check_normalization(self) -> Self:
        if self.role == "data" and (self.cross_section or self.sum_of_weights):
            raise ValueError("a sample with the role data takes neither cross_section nor sum_of_weights")
        if self.sum_of_weights and not self.cross_section:
            raise ValueError("sum_of_weights requires cross_section")
        return self


class DatasetOptions(Options):
    """The content of a dataset file."""

    samples: dict[str, SampleOptions] = Field(min_length=1)
    tree: str | None = None
    """The ROOT tree or HDF5 table of all files."""
    weight: str | None = None
    """The generator weight of the simulated samples, as a column or an expression."""
    luminosity: Positive = 1.0
    """In 1/fb."""

    @model_validator(mode="after")
    def _check_cross_sections(self) -> Self:
        for name, sample in self.samples.items():
            peers = (other for other in self.samples.values() if other.role == sample.role)
            if not sample.cross_section and any(other.cross_section for other in peers):
                raise ValueError(f"sample {name!r} has no cross_section, but other {sample.role} samples do")
        return self

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each label: the background's, then those of the signal samples in order."""
        backgrounds, signals = (
            [name for name, sample in self.samples.items() if sample.role == role]
            for role in ("background", "signal")
        )
        return (backgrounds[0] if len(backgrounds) == 1 else "background", *signals)


class _DatasetLoader(yaml.SafeLoader):
    """A loader that keeps keys such as 2018 as text, and rejects a repeated key instead of dropping one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key_node, _ in node.value:
            if isinstance(key_node, yaml.ScalarNode) and key_node.value != "<<":
                if key_node.value in keys:
                    message = f"the key {key_node.value!r} is listed twice"
                    raise yaml.MarkedYAMLError(problem=message, problem_mark=key_node.start_mark)
                keys.add(key_node.value)
                key_node.tag = self.DEFAULT_SCALAR_TAG
        return super().construct_mapping(node, deep)


def load_dataset_options(path: Path) -> DatasetOptions:
    """Read and validate a dataset file; raise an `InputError` that names it."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with path.open("rb") as stream:
            content = yaml.load(stream, _DatasetLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must be a mapping with the key 'samples', got {type(content).__name__}")
    try:
        return DatasetOptions.from_mapping(content)
    except OptionError as error:
        # As an OptionError, the key "weight" would be reported as the flag --weight.
        raise InputError(f"{path}: {error}") from None
