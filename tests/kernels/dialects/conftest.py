"""Runs programs as `asyncrt run` does, and matches the output against their CHECK lines."""

import filecheck.main
import pytest

from asyncrt.cli import main


@pytest.fixture
def check(capsys, caplog, tmp_path):
    """Run `program`, hold stdout to the CHECK lines of `source`, and return all output."""

    def run_and_check(source, program, flags):
        status = main(["run", str(program), *flags])
        out, err = capsys.readouterr()
        assert status in (0, 1), err
        printed = tmp_path / "stdout.txt"
        printed.write_text(out, encoding="utf-8")
        with pytest.raises(SystemExit) as outcome:
            filecheck.main.main(["filecheck", str(source), "--input-file", str(printed)])
        assert outcome.value.code == 0, "".join(capsys.readouterr())
        return out + err + caplog.text

    return run_and_check
