"""The base class of everything that a model file stores: a dataclass that is also a PyTorch module.

Tensors that pass between these modules have shape (features, rows), so that every operation runs along
contiguous memory however few features there are.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self, dataclass_transform

from torch import Tensor, nn


@dataclass_transform(eq_default=False)
class StoredModule(nn.Module):
    """A module whose declared fields are tensors, stored modules, `ModuleList`s of those, or JSON values."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    stored_type: ClassVar[str]  # the key of `serialization.format4.MODULE_KEYS`

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # The generated __init__ assigns the fields immediately, so the module must be initialized before it.
        module = super().__new__(cls)
        nn.Module.__init__(module)
        return module

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            # Tensors that are not fields are derived from the fields, and are not stored.
            self.register_buffer(name, value, persistent=name in self.__dataclass_fields__)
        else:
            super().__setattr__(name, value)
