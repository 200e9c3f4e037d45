"""Array aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Array = NDArray[Any]  # where the kind of its cells varies, as a table's columns' does
Bools = NDArray[np.bool_]
Int32s = NDArray[np.int32]
