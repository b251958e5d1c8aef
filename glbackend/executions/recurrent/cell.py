"""The attributes of a recurrent layer."""

from typing import NamedTuple

from glbackend.core.spec import Shape
from glbackend.executions.elementwise.expression import Expression


class RecurrentCell(NamedTuple):
    stage_gates: Shape  # the gate count of each of a step's GEMMs
    forward_direction_count: int
    direction_count: int
    batch_first: bool
    couples_input_and_forget: bool
    activations: Expression  # of (x, is the first activation, is the second, is the second direction)

    @property
    def gate_count(self) -> int:
        return sum(self.stage_gates)

    def get_state_shape(self, batch_size: int, hidden_size: int) -> Shape:
        if self.batch_first:
            return batch_size, self.direction_count, hidden_size
        return self.direction_count, batch_size, hidden_size

    def get_sequence_sizes(self, input_shape: Shape) -> tuple[int, int]:
        """Return the step count and the batch size."""
        return input_shape[self.batch_first], input_shape[not self.batch_first]
