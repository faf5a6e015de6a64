"""Our own subsets of TensorFlow's protobuf messages, declared in a line per field.

They live in a private descriptor pool, because TensorFlow fills the default one under the same
names. A schema is built, and protobuf is imported, when one of its messages is first needed.

A field is written as in a `.proto` file, and a member of a oneof leads with that oneof's name:

    "DataType dtype = 1"
    "repeated float value = 2"
    "map<string, Feature> feature = 3"
    "oneof kind: BytesList bytes_list = 4"
"""

import functools
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from asyncrt.values.errors import ProgramError

_FIELD = re.compile(
    r"(?:(?P<repeated>repeated) |oneof (?P<oneof>\w+): )?"
    r"(?:map<(?P<key>\w+), (?P<value>[\w.]+)>|(?P<type>[\w.]+)) (?P<name>\w+) = (?P<number>\d+)"
)
_building = threading.RLock()  # Models may load on several threads at once.


@functools.cache
def private_pool() -> Any:
    from google.protobuf import any_pb2, descriptor_pool, wrappers_pb2

    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
    pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    return pool


def _decode_error() -> type[Exception]:
    """An `except` clause calls this only on a failure, so a parse does not pay for the import."""
    from google.protobuf.message import DecodeError

    return DecodeError


class Schema:
    """A group of messages. Their fields may have the types of the schemas in `uses`.

    `services` gives each method of a gRPC service the names of its request and its reply.
    """

    def __init__(
        self,
        name: str,
        messages: Mapping[str, Sequence[str]],
        *,
        enums: Mapping[str, Mapping[str, int]] | None = None,
        uses: Sequence["Schema"] = (),
        package: str = "tensorflow",
        services: Mapping[str, Mapping[str, tuple[str, str]]] | None = None,
    ) -> None:
        self.package = package
        self.services = services or {}
        self._file = f"{name}.proto"
        self._messages = messages
        self._enums = enums or {}
        self._uses = uses
        self._classes: dict[str, Any] | None = None

    def new(self, message: str, /, **fields: Any) -> Any:
        """Return a new `message` that holds `fields`."""
        return (self._classes or self.build())[message](**fields)

    def parse(self, message: str, data: bytes | memoryview) -> Any:
        """Read a `message` from its binary form, or raise `ProgramError`."""
        parsed = (self._classes or self.build())[message]()
        try:
            parsed.MergeFromString(data)
        except _decode_error():
            raise ProgramError(f"not a valid {message}: it is cut short or corrupt") from None
        return parsed

    def parse_text(self, message: str, text: str, *, strict: bool = False) -> Any:
        """Read a `message` from its text form. Unless `strict`, unknown fields are skipped."""
        from google.protobuf import text_format

        parsed = self.new(message)
        try:
            text_format.Parse(
                text, parsed, descriptor_pool=private_pool(), allow_unknown_field=not strict
            )
        except text_format.ParseError as error:
            # The library's message repeats the position and the whole line, however long.
            reason = re.sub(r"^\d+(:\d+)? : ('.*': )?", "", str(error))[:200]
            line, column = error.GetLine(), error.GetColumn()
            source = text.split("\n", line)[line - 1].rstrip("\r") if line else None
            problem = f"not a valid {message}: {reason}"
            raise ProgramError(problem, None, line, column, source) from None
        except ValueError as error:
            raise ProgramError(f"not a valid {message}: {error}") from None
        except RecursionError:
            raise ProgramError(f"the {message} is nested too deeply") from None
        return parsed

    def build(self) -> dict[str, Any]:
        """Add the schema to the pool unless it is there, and return its classes by name."""
        from google.protobuf import message_factory

        with _building:
            if self._classes is not None:
                return self._classes
            for used in self._uses:
                used.build()
            built = private_pool().AddSerializedFile(self._describe().SerializeToString())
            self._classes = {
                name: message_factory.GetMessageClass(descriptor)
                for name, descriptor in built.message_types_by_name.items()
            }
            return self._classes

    def _describe(self) -> Any:
        from google.protobuf.descriptor_pb2 import FileDescriptorProto

        file = FileDescriptorProto(name=self._file, package=self.package, syntax="proto3")
        file.dependency.extend(["google/protobuf/any.proto", "google/protobuf/wrappers.proto"])
        file.dependency.extend(used._file for used in self._uses)
        for name, members in self._enums.items():
            enum = file.enum_type.add(name=name)
            for member, number in members.items():
                enum.value.add(name=member, number=number)
        for name, fields in self._messages.items():
            message = file.message_type.add(name=name)
            for field in fields:
                _add_field(message, field)
        for name, methods in self.services.items():
            service = file.service.add(name=name)
            for method, (request, reply) in methods.items():
                service.method.add(name=method, input_type=request, output_type=reply)
        return file


def _add_field(message: Any, declaration: str) -> None:
    parts = _FIELD.fullmatch(declaration)
    if parts is None:
        raise ValueError(f"cannot read the field {declaration!r}")
    field = message.field.add(name=parts["name"], number=int(parts["number"]))
    field.label = "LABEL_REPEATED" if parts["repeated"] or parts["key"] else "LABEL_OPTIONAL"
    if parts["key"]:
        field.type_name = parts["name"].title().replace("_", "") + "Entry"
        entry = message.nested_type.add(name=field.type_name, options={"map_entry": True})
        _add_field(entry, f"{parts['key']} key = 1")
        _add_field(entry, f"{parts['value']} value = 2")
    elif parts["type"].islower():
        field.type = f"TYPE_{parts['type'].upper()}"
    else:
        field.type_name = parts["type"]
    if parts["oneof"]:
        if not message.oneof_decl or message.oneof_decl[-1].name != parts["oneof"]:
            message.oneof_decl.add(name=parts["oneof"])
        field.oneof_index = len(message.oneof_decl) - 1
