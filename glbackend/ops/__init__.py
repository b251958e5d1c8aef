"""The operators. Each registers itself, so a new module here needs no entry in any list."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, __name__ + "."):
    importlib.import_module(_module.name)
