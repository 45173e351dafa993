"""The decorrelation methods, by the name that configs and model files use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from unsculpt.decorrelate import options

if TYPE_CHECKING:
    from unsculpt.decorrelate.base import Decorrelator


class MethodSpec(NamedTuple):
    """The location of a method's class, and its options, which can be validated without importing PyTorch."""

    module: str
    class_name: str
    options_class: type[options.DecorrelatorOptions]

    def import_class(self) -> "type[Decorrelator[Any]]":
        """Import the method's module and return its class."""
        return getattr(import_module(self.module), self.class_name)


METHODS = {
    "cnots": MethodSpec("unsculpt.decorrelate.methods.cnots", "Cnots", options.CnotsOptions),
    "cflow": MethodSpec("unsculpt.decorrelate.methods.cflow", "CFlow", options.CFlowOptions),
    "quantile": MethodSpec(
        "unsculpt.decorrelate.methods.quantile_map", "QuantileMap", options.QuantileMapOptions
    ),
    "ddt": MethodSpec("unsculpt.decorrelate.methods.ddt", "DDT", options.DDTOptions),
}
