"""Names for the arrays that plugins exchange. Each has one entry a node."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Rows = NDArray[np.intp]  # Positions in a Nodes.
