"""`prune` and `drop` say what they take away, and can be held to a plan."""

import re


def test_the_command_that_a_dry_run_offers_does_what_it_showed(space):
    with space.turn(prompt="Change the secret") as call:
        call("echo TOKEN=2 > .env")
    space.agent("echo 2 > b")
    shown = space.reply("prune", "3", "--preview")
    assert re.search(
        r"lose their undo and revert:\n  turn 1  agent  Change the secret\n.*\n  \.env\n", shown["text"]
    )
    space.agent("echo 3 > c")
    command = re.search(r"run tmfs (.*) \(once", shown["text"])[1].split()
    done = space.do(*command)
    assert done["removedCheckpointIds"] == shown["data"]["wouldRemoveCheckpointIds"] != []
    assert done["lost"] == shown["data"]["lost"]
    space.refused("RESTORE_PLAN_INVALID", *command)


def test_a_prune_is_refused_if_a_checkpoint_on_its_list_has_come_into_use(space):
    space.agent("echo 1 > a")
    space.agent("echo 2 > b")
    shown = space.do("prune", "0", "--dry-run", "--compact-history")
    space.fork("back", shown["wouldRemoveCheckpointIds"][0])
    count = space.do("storage")["checkpoints"]
    space.refused("RESTORE_PLAN_INVALID", "prune", "--plan", shown["plan"])
    assert space.do("storage")["checkpoints"] == count


def test_a_plan_works_only_for_the_command_that_made_it(space):
    space.agent("echo 1 > a")
    fork = space.fork()
    previews = {"prune": ["0", "--dry-run"], "drop": ["alt", "--preview"], "undo": ["--preview"]}
    for maker, words in previews.items():
        for user in (["prune"], ["drop", "alt"], ["undo"]):
            if user[0] != maker:
                space.refused("RESTORE_PLAN_INVALID", *user, "--plan", space.do(maker, *words)["plan"])
    assert (fork / "a").exists()


def test_adopted_work_is_not_listed_as_lost(space):
    fork = space.fork()
    fork.agent("echo 1 > a; git add a; git commit -qm One", session="forked")
    space.do("adopt", "alt")
    space.human("echo mine >> a")
    assert "no work that has not been adopted" in space.text("drop", "alt", "--preview")
    fork.human("echo 2 > b; mkdir out node_modules; touch out/x node_modules/y")
    assert space.do("drop", "alt")["work"] == {
        "branch": "alt",
        "changes": ["b"],
        "ignored": ["out"],
        "commits": [],
    }


def test_work_whose_adopt_was_taken_back_is_listed_again(space):
    space.fork().agent("echo 1 > a", session="forked")
    space.do("adopt", "alt")
    space.agent("echo 2 > later")
    space.do("redo")
    assert space.do("drop", "alt", "--preview")["work"]["changes"] == ["a"]
