"""Located events: the pixels at which the bars of the four corner planes begin and end.

A level of a corner plane is a whole diagonal of pixels. Ordering each diagonal by row, away from the plane's corner,
gives every pixel a *rank* of its own, as if the plane were tilted very slightly. Each end of each bar then names one
pixel. Dropping the tie-break from a rank gives the level again, so one pairing serves both.
"""

from numpy import int32

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Int
from gpu_topsig.topology.cubical.planes import PLANES

CORNER_PLANES = PLANES[4:]
EVENT_KINDS = ("component born", "component dies", "lasting loop born")
COMPONENT_BORN, COMPONENT_DIES, LASTING_LOOP_BORN = range(3)

# A row of a table of events. CORNER is a position in CORNER_PLANES, and the row and column are the stack's own.
STACK, CORNER, KIND, EVENT_ROW, EVENT_COLUMN, EVENT_FIELDS = range(6)

# A rank is a level, followed by this many bits that count the rows from the plane's corner.
TIE_BITS = 15
ONE_LEVEL = 1 << TIE_BITS


@step
def level_of(rank: Int) -> Int:
    return int32(rank >> TIE_BITS)


@step
def tie_of(rank: Int) -> Int:
    """The rows from the plane's corner. It is zero for an upright plane, whose ties are not broken."""
    return int32(rank & (ONE_LEVEL - 1))
