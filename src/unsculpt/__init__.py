"""Remove the mass dependence of jet-tagger scores."""

import lazy_loader

__version__ = "0.4.0"

# __init__.pyi lists the public names. They load on first use, so this import does not load PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
