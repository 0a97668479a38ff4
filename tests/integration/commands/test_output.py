"""What commands print is true, and leads with what matters."""


def test_agent_writes_leads_with_source_files(space):
    space.agent(
        "mkdir -p node_modules/a; touch node_modules/a/{1..120}.js; echo x > .env; echo y > src/lib.py"
    )
    lines = space.text("agent-writes").split("\n")
    assert [line.split()[2] for line in lines[1:4]] == ["src/lib.py", ".env", "node_modules"]


def test_the_help_leads_to_the_names_of_sessions(space):
    assert "\n  sessions " in space.cli("--help").stdout
    assert space.text("sessions") == "No session has made a turn here yet."
    space.agent("true", session="first")
    assert "first  test  1 turn" in space.text("sessions")


def test_a_setting_in_capitals_takes_effect(space):
    assert space.json("config", "restoreMode", "Merge")["value"] == "merge"
    assert space.do("preview", space.checkpoint())["mode"] == "merge"


def test_a_new_hard_link_to_an_ignored_file_is_not_taken_for_an_unseen_write(space):
    space.agent("echo 5,6 >> data/a.csv", "ln data/a.csv copy.log")
    assert "could not see" not in space.text("undo")
    assert (space / "data/a.csv").read_text() == "1,2\n"
