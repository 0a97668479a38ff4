"""What a conversation keeps, and what stays out of it, when a restore moves it. DSH is real."""

import os
import re
import signal

import pytest
from scripted.dsh import Dsh, next_session, until
from scripted.model import bash, write
from support.space import Space
from support.web import Api

COMPLETED = {"kind": "completed"}


@pytest.fixture
def project(spaces):
    return spaces(mount=None)


@pytest.fixture
def dsh(project, tmp_path):
    with Dsh(project.path, tmp_path / "dsh") as dsh:
        yield dsh.start()


def seen(dsh, *words):
    """Which of the words the model was last shown."""
    return [word for word in words if word in dsh.model.last_conversation()]


def choices(dsh, session):
    values = dsh.call("session/projections", request={"sessionId": session})["values"]
    return values["permissions"]["currentValue"], values["modelSelection"]["next"], values["title"]


def test_the_dashboard_moves_a_conversation_and_the_old_session_can_do_nothing(project, dsh):
    old = dsh.new_session()
    for name in ("AAA", "BBB", "CCC"):
        dsh.turn(old, name, [write(name, "")])
    live = Api(project).post("undo").json["session"]
    for name in ("DDD", "EEE"):
        assert dsh.turn(live, name, [write(name, "")]) == COMPLETED
    assert seen(dsh, "AAA", "BBB", "CCC", "DDD") == ["AAA", "BBB", "DDD"]

    before, requests = project.exact(), len(dsh.model.requests)
    refusal = dsh.slash(old, "/tm-undo")["text"]
    assert refusal.startswith("SESSION_REPLACED") and refusal.endswith(f"Continue in {live}")
    assert live in dsh.turn(old, "STALE", [write("stale", "")])["error"]["message"]
    assert (project.exact(), len(dsh.model.requests)) == (before, requests)
    assert [choices(dsh, session)[2].startswith("(replaced) ") for session in (old, live)] == [True, False]

    undone = next_session(dsh.slash(next_session(dsh.slash(live, "/tm-undo")), "/tm-undo"))
    back = next_session(dsh.slash(undone, "/tm-redo"))
    dsh.turn(back, "NEXT", "Fine.")
    assert seen(dsh, "CCC", "DDD", "EEE") == ["DDD"]
    assert {"CCC", "DDD", "EEE"} & project.texts().keys() == {"DDD"}

    pid = project.pid("orchestrator")
    os.kill(pid, signal.SIGSTOP)
    try:
        assert f"kill -CONT {pid}" in dsh.slash(back, "/tm-status")["text"]
    finally:
        os.kill(pid, signal.SIGCONT)


def test_the_present_choices_carry_over_and_a_fork_works_like_its_parent(project, dsh):
    session = dsh.new_session()
    dsh.slash(session, "/permission danger-full-access")
    dsh.turn(session, "FIRST", [write("one", "")])
    dsh.turn(session, "SECOND", [write("two", "")])
    dsh.slash(session, "/permission read-only")
    model = choices(dsh, session)[1] | {"reasoningEffort": "max"}
    dsh.call("session/selectModel", request={"sessionId": session, **model})
    dsh.call("session/rename", request={"sessionId": session, "title": "My name"})
    chosen = ("read-only", model, "My name")

    undone = next_session(dsh.slash(session, "/tm-undo"))
    assert choices(dsh, undone) == chosen
    dsh.turn(undone, "DENIED", [bash("touch denied")], "Answer two.")
    assert not (project / "denied").exists()
    assert dsh.model.requests[-1]["output_config"]["effort"] == "max"
    forked = next_session(dsh.slash(undone, "/tm-fork latest alt"))
    empty = next_session(dsh.slash(undone, "/tm-undo 2"))
    assert choices(dsh, forked) == choices(dsh, empty) == chosen

    # An answer from before the fork is in a session of the parent.
    fork = Space(project.do("status")["forks"]["alt"])
    dsh.turn(forked, "IN THE FORK", "Fine.")
    first = dsh.as_page("run", session=forked, name="turns", line="")["data"]["turns"][-1]
    rewound = next_session(dsh.slash(forked, f"/tm-rewind {first['after']}"))
    assert choices(dsh, rewound) == chosen
    dsh.slash(rewound, "/permission workspace-write")
    assert dsh.turn(rewound, "THERE", [write("there", "")]) == COMPLETED
    told = f"the project is now in {fork.path}"
    answers = str(
        [message for message in dsh.model.requests[-1]["messages"] if message["role"] == "assistant"]
    )
    assert seen(dsh, "FIRST", told) == ["FIRST", told] and "Answer two." not in answers
    assert [(place / "there").exists() for place in (fork, project)] == [True, False]

    advertised = re.search("`(/tm-redo[^`]*)`", dsh.slash(rewound, "/tm-adopt alt")["text"])[1]
    assert (project / "there").exists()
    assert dsh.slash(rewound, advertised)["kind"] == "success"
    assert {"there", "one", "two"} & project.texts().keys() == set()


def test_no_ignored_content_reaches_the_log_or_the_model(project, dsh):
    project.human("echo NEVER-SEND-1 > .env; echo NEVER-SEND-2 > data/a.csv; echo NEVER-SEND-3 > key.log")
    session, base = dsh.new_session(), project.checkpoint()
    dsh.turn(
        session, "DELETE", [bash("rm -r .env data; mv key.log key.old; echo visible-line >> app.py; exit 1")]
    )
    assert "NEVER-SEND-1" in dsh.as_page("run", session=session, name="undo", line="--preview")["text"]
    for line in (
        "undo --preview",
        "preview c1",
        "revert --all --preview",
        "recover .env --preview",
        "recover .env --list",
        "blame .env",
        "unattributed",
        "reflection",
    ):
        assert dsh.slash(session, f"/tm-{line}")["kind"] == "success", line
    dsh.turn(session, "SEND THE LOG", "Fine.")

    offer = re.search(r"/tm-rewind c\d+ --plan \w+", dsh.slash(session, f"/tm-preview {base}")["text"])[0]
    session = next_session(dsh.slash(session, offer))
    dsh.turn(session, "EXPOSE", [bash("echo dist > .gitignore")])
    dsh.turn(session, "DELETE AGAIN", [bash("rm .env")])
    exposed = project.do("list")["checkpoints"][1]["id"]
    for line in (f"diff {exposed}", "diff c1", "undo --preview", "undo 2 --preview"):
        assert dsh.slash(session, f"/tm-{line}")["kind"] == "success", line
    project.cli("run", "--", "sh", "-c", "echo NEVER-SEND-4 >> key.log; exit 1")
    for line in ("blame key.log", "list 50", "tree 50", "reflection", "recover key.log --list", "preview c1"):
        assert dsh.slash(session, f"/tm-{line}")["kind"] == "success", line
    dsh.turn(session, "SEND THE LOG", "Fine.")
    assert "-visible-line" in dsh.model.received and "are not shown here" in dsh.model.received
    assert "NEVER-SEND" not in dsh.model.received


def test_undo_stops_the_turns_job_and_no_turn_follows(project, dsh):
    def job(name):
        return bash(
            f"echo still here; while :; do echo {name} >> {name}.txt; sleep 0.05; done",
            run_in_background=True,
        )

    session = dsh.new_session()
    for name in ("kept", "undone", "reverted"):
        reminder = (
            "schedule_create",
            {"title": f"{name}-reminder", "prompt": "Look.", "after_seconds": 3000},
        )
        dsh.turn(session, name.upper(), [job(name)], [reminder])
        until((project / f"{name}.txt").exists)
    requests = len(dsh.model.requests)
    assert "echo reverted" in dsh.slash(session, "/tm-revert --turn 3")["text"]
    reply = dsh.slash(session, "/tm-undo 2")
    assert (
        re.search("Stopped the background job of turn 2: .*echo undone", reply["text"])
        and "echo kept" not in reply["text"]
    )

    lines = (project / "kept.txt").read_text().count("\n")
    until(lambda: (project / "kept.txt").read_text().count("\n") > lines + 10)
    assert {"undone.txt", "reverted.txt"} & set(os.listdir(project.path)) == set()
    assert (len(dsh.model.requests), len(dsh.turn_ends(session))) == (requests, 3)

    # What the turns that stay have started is the live session's to see and to stop.
    def result(tool, **arguments):
        dsh.turn(live, "ASK", [(tool, arguments)], "Fine.")
        return str(dsh.model.requests[-1]["messages"][-1])

    live = next_session(reply)
    report = until(lambda: dsh.as_page("where", session=live).get("report"))["text"]
    assert re.findall('Deleted the reminder "(.*)"', report) == ["undone-reminder", "reverted-reminder"]
    assert re.findall(r"\w+-reminder", result("schedule_list")) == ["kept-reminder"]
    [id] = re.findall(r"(bash-\w+) .bash. running", result("job_list"))
    assert f"is now called {id}" in dsh.model.last_conversation()
    assert "still here" in result("job_output", job_id=id)
    result("job_kill", job_id=id)
    until(lambda: "killed" in result("job_list"))
    assert "Stopped" not in dsh.slash(live, "/tm-revert --turn 1")["text"]
    assert len(dsh.turn_ends(session)) == 3


def test_a_turn_that_dsh_never_finished_comes_back_with_redo(project, tmp_path):
    with Dsh(project.path, tmp_path / "dsh") as dsh:
        session = dsh.start().new_session()
        dsh.turn(session, "FIRST", "Fine.")
        dsh.send(session, "CUT SHORT", [bash("touch begun; sleep 100")])
        until((project / "begun").exists)
    with Dsh(project.path, tmp_path / "dsh") as dsh:
        undone = next_session(dsh.start().slash(session, "/tm-undo"))
        assert not (project / "begun").exists()
        back = next_session(dsh.slash(undone, "/tm-redo"))
        dsh.turn(back, "NEXT", "Fine.")
        assert (project / "begun").exists() and seen(dsh, "FIRST", "CUT SHORT") == ["FIRST", "CUT SHORT"]
        assert [turn["turn"] for turn in project.do("turns")["turns"]] == [3, 2, 1]
