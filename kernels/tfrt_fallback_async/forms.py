"""The custom forms of `createop`, the `executeop`s and `batch_function`."""

from asyncrt.registry import OpParser, attribute_pairs, ir, parenthesized_operands


def _read_field(parser: OpParser, keyword: str, attribute: str) -> None:
    parser.expect(keyword)
    parser.expect("(")
    parser.attributes[attribute] = parser.attribute()
    parser.expect(")")


def _read_call(parser: OpParser, callee: str, *, chained: bool) -> None:
    """Read `device("/CPU:0") "tf.Op"(%a) {attributes} {function attributes} : 1`."""
    _read_field(parser, "device", "device")
    parser.attributes[callee] = parser.attribute()
    parenthesized_operands(parser)
    parser.attributes["op_attrs"] = attribute_pairs(parser)
    if callee == "op_name":
        parser.attributes["op_func_attrs"] = attribute_pairs(parser)
    parser.result_types += [ir.CHAIN_TYPE] * chained + [ir.TENSOR_TYPE] * parser.result_count()


def read_createop(parser: OpParser) -> None:
    parenthesized_operands(parser)
    _read_field(parser, "key", "op_key")
    _read_call(parser, "op_name", chained=True)
    _read_field(parser, "num_args", "num_args")


def read_executeop(parser: OpParser, *, chained: bool, allocated: bool) -> None:
    if chained or allocated:
        parenthesized_operands(parser)
    _read_field(parser, "key", "op_key")
    _read_field(parser, "cost", ir.COST)
    _read_call(parser, "op_name", chained=chained)


def read_batch_function(parser: OpParser) -> None:
    _read_call(parser, "f", chained=False)
