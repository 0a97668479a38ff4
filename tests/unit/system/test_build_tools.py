import pytest

from tmfs.system.build_tools import is_build_tool


@pytest.mark.parametrize(
    "command",
    ["make -j", "/usr/bin/x86_64-linux-gnu-gcc-12 a.c", "cargo build", "node /p/.bin/tsc", "sh ./gradlew"],
)
def test_build_tools(command):
    assert is_build_tool(command.encode().split())


@pytest.mark.parametrize(
    "command", ["", "sh", "sh -c make", "vim make", "makemigrations", "python app.py", "tar"]
)
def test_other_programs(command):
    assert not is_build_tool(command.encode().split())
