"""An agent's status as bytes, since compiled code cannot mutate a Python object."""

from dataclasses import fields
from struct import Struct

import numpy as np

from tdtui.learning.kernel.agent import Agent, Status

STATUS_DTYPE = np.dtype([(field.name, field.type) for field in fields(Status)], align=True)
PADDING_BYTES = 128  # on each side: threads that share a cache line slow each other
_STATUS_FORMAT = "".join(STATUS_DTYPE[field.name].char for field in fields(Status))
_STATUS_STRUCT = Struct(f"{PADDING_BYTES}x{_STATUS_FORMAT}{PADDING_BYTES}x")


class PackedStatus:
    """A copy of a Status. `array` has it as its one record."""

    def __init__(self, status: Status) -> None:
        self._buffer = bytearray(_STATUS_STRUCT.pack(*status.to_tuple()))
        self.array = np.ndarray(1, STATUS_DTYPE, self._buffer, PADDING_BYTES)

    def attach(self, agent: Agent) -> Agent:
        """Return `agent` with this copy as its status."""
        return Agent(agent[0], self.array[0], *agent[2:])

    def pack_from(self, status: Status) -> None:
        _STATUS_STRUCT.pack_into(self._buffer, 0, *status.to_tuple())

    def unpack_into(self, status: Status) -> None:
        Status.__init__(status, *_STATUS_STRUCT.unpack(self._buffer))
