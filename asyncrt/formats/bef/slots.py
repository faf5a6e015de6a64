"""Gives a kernel's attribute slots and its function list their names and values."""

from collections.abc import Mapping, Sequence

from asyncrt.formats.bef import declarations
from asyncrt.formats.bef.attribute_reader import AttributeReader
from asyncrt.formats.bef.bodies import BadKernel
from asyncrt.formats.bef.encoding import SectionId
from asyncrt.formats.bef.sections import Numbers, Section, Strings
from asyncrt.ir import COST, NO_ATTRIBUTES, Attribute, Attributes, Function, OpaqueAttr
from asyncrt.registry import Kernel, find_kernel
from asyncrt.values.limits import NESTING

_STRIPPED = "the file lacks the optional sections"


class SlotReader:
    """Follows the functions in the order of the index, as the attribute names section does."""

    def __init__(
        self,
        sections: Mapping[SectionId, Section],
        strings: Strings,
        function_names: Sequence[str],
    ) -> None:
        self.values = AttributeReader(sections[SectionId.ATTRIBUTES])
        self._strings = strings
        self._function_names = function_names
        self._codes = self._names = None
        if SectionId.ATTRIBUTE_TYPES in sections:
            self._codes = self._read_codes(Numbers(sections[SectionId.ATTRIBUTE_TYPES]))
        if SectionId.ATTRIBUTE_NAMES in sections:
            self._names = Numbers(sections[SectionId.ATTRIBUTE_NAMES])
            self._names.expect(len(function_names), "functions")
        self._extra: Mapping[int, Attributes] = {}
        self._unclaimed: dict[int, tuple[Function, int]] = {}  # regions, and how deep each goes
        self._depth = 0

    def _read_codes(self, numbers: Numbers) -> dict[int, int]:
        pairs = numbers.take(2 * numbers.next("a count of attributes"), "its attributes")
        last = max(pairs[0::2], default=-1)
        if last >= len(self.values.section.data):
            raise numbers.error(f"attribute offset {last} is out of range", pairs.index(last) + 1)
        return dict(zip(pairs[0::2], pairs[1::2], strict=True))

    def start_function(self, kernel_count: int, extra: Mapping[int, Attributes]) -> None:
        """`extra` has the attributes from the extra section, by kernel."""
        if self._names:
            self._names.expect(kernel_count, "kernels")
        self._extra = extra
        self._depth = 0

    def offer_region(self, index: int, region: Function) -> None:
        """Let one later kernel take the function just read as its region."""
        self._unclaimed[index] = region, self._depth + 1

    def resolve(
        self, index: int, kernel: str, offsets: tuple[int, ...], functions: tuple[int, ...]
    ) -> tuple[Attributes, tuple[Function, ...]]:
        attributes = self._attributes(kernel, offsets) if offsets else {}
        extra = self._extra.get(index, NO_ATTRIBUTES)
        if extra:
            # Kernels share these dictionaries, so a long one would multiply the file's size.
            if len(extra) > len(offsets) + len(functions) + (COST in extra):
                raise BadKernel("the extra section has attributes that the kernel does not")
            attributes.update(extra)
        elif not functions:
            return attributes, ()

        names, regions = self._split(functions)
        named = declarations.referenced_functions(extra)
        if names and not named:
            attributes |= declarations.name_references(find_kernel(kernel), names, attributes)
        elif names != named:
            raise BadKernel("the extra section names functions that the kernel does not refer to")
        return attributes or NO_ATTRIBUTES, regions

    def _attributes(self, kernel: str, offsets: tuple[int, ...]) -> dict[str, Attribute]:
        if self._names:
            names: Sequence[str] = self._names.look_up(self._strings, len(offsets), "name offset")
        else:
            names = _declared_names(kernel, len(offsets))
        attributes = {}
        for name, offset in zip(names, offsets, strict=True):
            if name in attributes:
                raise BadKernel(f"a kernel has two attributes named {name!r}")
            attributes[name] = self._value(kernel, name, offset)
        return attributes

    def _value(self, kernel: str, name: str, offset: int) -> Attribute:
        if self._codes is not None:
            if offset not in self._codes:
                raise BadKernel(f"attribute offset {offset} is out of range: no value starts there")
            return self.values.read(offset, self._codes[offset])
        if offset >= len(self.values.section.data):
            raise BadKernel(f"attribute offset {offset} is out of range")
        declared = find_kernel(kernel)
        if declared is None or _reads_none(declared):
            # Either nothing needs the value, or this one function is refused when it is linked.
            return OpaqueAttr(f"#asyncrt.undecoded<{offset}>")
        code = declarations.declared_code(declared, name)
        if code is None:
            raise BadKernel(f"{_STRIPPED}, and {kernel!r} does not declare the kind of {name!r}")
        return self.values.read(offset, code)

    def _split(self, functions: tuple[int, ...]) -> tuple[list[str], tuple[Function, ...]]:
        """Return the names of the functions that have one, and the others, which are regions."""
        names, regions = [], []
        for index in functions:
            if index >= len(self._function_names):
                raise BadKernel(f"function {index} is out of range")
            if self._function_names[index]:
                names.append(self._function_names[index])
                continue
            if index not in self._unclaimed:
                raise BadKernel(f"region {index} is in a cycle, used twice or listed after its use")
            region, depth = self._unclaimed.pop(index)
            if depth > NESTING.value:
                raise BadKernel(NESTING.refusal("the nesting of regions"))
            self._depth = max(self._depth, depth)
            regions.append(region)
        return names, tuple(regions)


def _declared_names(kernel: str, count: int) -> list[str]:
    declared = find_kernel(kernel)
    if declared is None or _reads_none(declared):
        return declarations.numbered_names("attribute", count)
    names = declarations.slot_names(declared)
    if len(names) != count:
        raise BadKernel(f"{_STRIPPED}, and {kernel!r} has {count} attributes, not {len(names)}")
    return names


def _reads_none(kernel: Kernel) -> bool:
    """Such a kernel may still have slots: TensorFlow leaves a `device` on many of its ops."""
    return kernel.builtin and not declarations.slot_names(kernel)
