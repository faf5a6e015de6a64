"""Float and complex kernels, and casts. A register holds a Python float rounded to its type."""

from collections.abc import Callable

from asyncrt.registry import PLAIN, Constant, Site, Template, declare, declare_linked
from asyncrt_kernels.support import attribute, failure
from asyncrt_kernels.tfrt.scalars import declare_constant, integer_range, round_f32

_I64 = integer_range("i64")
_DOUBLE_BITS = 53


def _declare_family(type_: str, round_: Callable[[float], float]) -> None:
    signature = f"({type_}, {type_}) -> ({type_})"

    def rounding(expression: str) -> Template:
        if round_ is float:
            return Template(expression)
        return Template(f"{{round}}({expression})", {"round": round_})

    @declare(f"tfrt.add.{type_}", signature, syntax=PLAIN, template=rounding("{0} + {1}"))
    def add(left: float, right: float) -> float:
        """Add."""
        return round_(left + right)

    @declare(f"tfrt.multiply.{type_}", signature, template=rounding("{0} * {1}"))
    def multiply(left: float, right: float) -> float:
        """Multiply."""
        return round_(left * right)

    @declare(f"tfrt.div.{type_}", signature)
    def divide(left: float, right: float) -> float:
        """Divide. Fails on a zero divisor."""
        if right == 0:
            raise failure("Divide by zero")
        return round_(left / right)

    @declare(f"tfrt.minimum.{type_}", signature, template=Template("{1} if {1} < {0} else {0}"))
    def minimum(left: float, right: float) -> float:
        """Give the lesser, or the first if they are unordered."""
        return right if right < left else left

    @declare(f"tfrt.cast.{type_}_to_i64", f"({type_}) -> (i64)")
    def to_integer(value: float) -> int:
        """Round toward zero. A NaN or a value out of range gives the lowest `i64`, as on x86."""
        return int(value) if _I64.start <= value < _I64.stop else _I64.start


_declare_family("f32", round_f32)
_declare_family("f64", float)


@declare("tfrt.cast.i64_to_f64", "(i64) -> (f64)")
def to_f64(value: int) -> float:
    """Round to the nearest `f64`."""
    return float(value)


@declare("tfrt.cast.i64_to_f32", "(i64) -> (f32)")
def to_f32(value: int) -> float:
    """Round to the nearest `f32`."""
    # Rounding to a double first could land on a tie. A last bit that stands for all the dropped
    # ones keeps the value on its side of it.
    dropped = max(value.bit_length() - _DOUBLE_BITS, 0)
    kept = value >> dropped
    return round_f32(float((kept | (kept << dropped != value)) << dropped))


for _type in ("bf16", "f16", "f32", "f64"):
    declare_constant(f"tfrt.constant.{_type}", _type)
for _type in ("f16", "f32", "f64"):
    declare_constant(f"tfrt.constant_s.{_type}", _type)


def complex_constant(site: Site) -> Constant:
    """Give the number with the parts `real` and `imaginary`."""
    return Constant((complex(attribute(site, "real"), attribute(site, "imaginary")),))


for _width, _part in ((64, "f32"), (128, "f64")):
    declare_linked(
        f"tfrt.constant.complex{_width}",
        f"() -> (complex<{_part}>)",
        attributes={"real": _part, "imaginary": _part},
        syntax="$real `,` $imaginary attr-dict",
    )(complex_constant)
