"""The command table, and the types of its replies."""

from typing import get_args, get_type_hints

import pytest
from support import replies

from tmfs.commands.callers import Caller
from tmfs.commands.table import COMMANDS
from tmfs.errors import TmfsError


def test_every_command_names_the_type_of_its_reply():
    for command in COMMANDS.values():
        assert all(each.__doc__ and each.__annotations__ for each in command.reply_types()), command.name


@pytest.mark.parametrize(
    "data", [{"session": None}, {"session": 1, "ended": True}, {"session": None, "ended": True, "more": 1}]
)
def test_a_reply_that_strays_from_its_type_fails_the_test_that_got_it(data):
    replies.check("end-turn", {"session": None, "ended": True})
    with pytest.raises(AssertionError, match="does not fit"):
        replies.check("end-turn", data)


def test_advice_names_a_slash_command_only_where_there_is_one():
    assert [caller.spell("undo 2") for caller in Caller] == ["tmfs undo 2", "/tm-undo 2", "tmfs undo 2"]
    assert Caller.AGENT.spell("end-turn") == "tmfs end-turn"


def test_an_error_keeps_a_cause_of_several_lines_apart_from_its_hint():
    error = TmfsError.from_json(TmfsError("STORE_DAMAGED", "Found:\n  a", "Repair it.").to_json())
    assert (error.cause, error.hint, error.details) == ("Found:\n  a", "Repair it.", {})


def test_each_handler_returns_what_its_row_declares():
    for command in COMMANDS.values():
        if not command.local:
            [returned] = get_args(get_type_hints(command.load())["return"])
            assert set(get_args(returned) or [returned]) <= set(command.reply_types()), command.name
