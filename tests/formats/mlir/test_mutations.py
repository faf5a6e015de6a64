import random
import re

import pytest

from asyncrt import ProgramError
from asyncrt.formats.mlir import parse, print_program
from tests.formats.mlir.support import TOUR

TOKENS = re.findall(r"[\w.]+|\s+|.", TOUR.read_text("utf-8"))
STRAYS = ["\0", "\\", "٣", "²", "-", "9" * 5000, "0x", "1e", "//", '"']


def _mutate(generator):
    tokens = list(TOKENS)
    for _ in range(generator.randint(1, 2)):
        start = generator.randrange(len(tokens))
        added = generator.choices(generator.choice([TOKENS, STRAYS]), k=generator.randint(0, 1))
        tokens[start : start + generator.randint(0, 2)] = added
    return "".join(tokens)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_text_gives_a_program_or_a_located_error(seed):
    generator = random.Random(seed)
    for _ in range(400):
        text = _mutate(generator)
        try:
            program = parse(text, "t.mlir")
        except ProgramError as error:
            assert str(error).startswith("t.mlir:")
        else:
            assert parse(print_program(program)) == program


def test_text_cut_off_anywhere_in_the_module_is_refused():
    text = "".join(TOKENS)
    for end in range(text.index("module") + 1, text.rindex("}"), 7):
        with pytest.raises(ProgramError):
            parse(text[:end])
