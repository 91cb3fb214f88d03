import pytest

from tosa_jit.cli import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `tosa-jit` in an empty folder, checks its status and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, command=main):
        found = command([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert found == status, out + err
        return out + err

    return run
