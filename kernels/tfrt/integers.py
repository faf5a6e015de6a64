"""Integer kernels of every width, which wrap as C's do, and those of `i1`."""

from asyncrt.registry import PLAIN, Template, declare
from asyncrt_kernels.support import failure
from asyncrt_kernels.tfrt.scalars import INTEGER_TYPES, WRAP, declare_constant, integer_range

_ONE_DIGIT = 1073741823  # CPython compares integers up to this one fastest


def _declare_family(type_: str) -> None:
    wrap, values = WRAP[type_], integer_range(type_)
    arithmetic = f"({type_}, {type_}) -> ({type_})"
    comparison = f"({type_}, {type_}) -> (i1)"
    # TFRT reads the other widths, and `minus` and `lessequal`, only in generic form.
    syntax = PLAIN if type_ in ("i32", "i64") else None

    def wrapping(expression: str, *, modular: bool = False) -> Template:
        safe = min(values.stop - 1, _ONE_DIGIT)
        return Template(expression, wrap=wrap, safe=safe, signed=values.start < 0, modular=modular)

    declare_constant(f"tfrt.constant.{type_}", type_)

    @declare(
        f"tfrt.add.{type_}", arithmetic, syntax=syntax, template=wrapping("{0} + {1}", modular=True)
    )
    def add(left: int, right: int) -> int:
        """Add, wrapping on overflow."""
        return wrap(left + right)

    @declare(f"tfrt.minus.{type_}", arithmetic, template=wrapping("{0} - {1}", modular=True))
    def minus(left: int, right: int) -> int:
        """Subtract, wrapping on overflow."""
        return wrap(left - right)

    @declare(f"tfrt.mul.{type_}", arithmetic, syntax=syntax, template=wrapping("{0} * {1}"))
    def multiply(left: int, right: int) -> int:
        """Multiply, wrapping on overflow."""
        return wrap(left * right)

    if syntax:
        declare(f"tfrt.mul_s.{type_}", arithmetic, syntax=syntax)(multiply)

    @declare(f"tfrt.div.{type_}", f"({type_}, {type_}) -> ({type_}, {type_})", syntax=syntax)
    def divide(left: int, right: int) -> tuple[int, int]:
        """Give the quotient, rounded toward zero, and the remainder. Fails on a zero divisor."""
        if right == 0:
            raise failure("Divide by zero")
        quotient, remainder = divmod(left, right)
        if remainder and quotient < 0:
            return quotient + 1, remainder - right
        return wrap(quotient), remainder

    @declare(f"tfrt.equal.{type_}", comparison, syntax=syntax, template=Template("{0} == {1}"))
    def equal(left: int, right: int) -> bool:
        """Tell whether two integers are equal."""
        return left == right

    @declare(f"tfrt.lessequal.{type_}", comparison, template=Template("{0} <= {1}"))
    def less_equal(left: int, right: int) -> bool:
        """Tell whether the first integer is at most the second."""
        return left <= right


for _type in INTEGER_TYPES:
    _declare_family(_type)

declare_constant("tfrt.constant_s.i64", "i64")
declare_constant("tfrt.constant.i1", "i1")


@declare("tfrt.and.i1", "(i1, i1) -> (i1)", syntax=PLAIN, template=Template("{0} and {1}"))
def and_(left: bool, right: bool) -> bool:
    """Tell whether both are true."""
    return left and right
