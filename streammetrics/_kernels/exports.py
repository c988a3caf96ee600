"""Every kernel, by its own name. Importing this loads Numba."""

# ruff: noqa: F403
from .bit_packing import *
from .classifying import *
from .counting import *
from .distributions import *
from .fitting import *
from .grouping import *
from .isotonic import *
from .joining import *
from .measuring import *
from .pairing import *
from .screening import *
from .sorting import *
from .stacking import *
