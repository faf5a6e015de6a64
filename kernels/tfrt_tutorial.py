"""`tfrt_tutorial`: the two kernels that TFRT's tutorial adds."""

from asyncrt.registry import declare
from asyncrt_kernels.tfrt.prints import emit


@declare("tfrt_tutorial.create_coordinate", "(i32, i32) -> (!my.coordinate)")
def create_coordinate(x: int, y: int) -> tuple[int, int]:
    """Make a point."""
    return x, y


@declare("tfrt_tutorial.print_coordinate", "(!my.coordinate) -> (!tfrt.chain)")
def print_coordinate(point: tuple[int, int]) -> None:
    """Print a point."""
    x, y = point
    emit(f"({x}, {y})")
