"""The hooks, given payloads of the shapes that the agents send. The test's own process plays the agent."""

import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from inotify_simple import INotify, flags
from scripted.dsh import until
from support.space import kill

from tm_plugin.hooks.install import hook_command
from tm_plugin.hooks.payloads import translate
from tm_plugin.hooks.relay import LARGEST_PAYLOAD


def run_hook(agent, content, cwd, env=None):
    command = ["sh", "-c", hook_command(agent)]
    done = subprocess.run(command, input=content, cwd=cwd, env=env, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout) if done.stdout else None


class Agent:
    def __init__(self, name, path, **common):
        self.name, self.path = name, path
        self.common = {"session_id": f"{name}-1", "cwd": str(path), **common}

    def send(self, event, env=None, **fields):
        payload = self.common | {"hook_event_name": event, **fields}
        return run_hook(self.name, json.dumps(payload).encode(), self.path, env)

    def tool(self, event, tool, id, arguments, **fields):
        assert self.send(event, tool_name=tool, tool_use_id=id, tool_input=arguments, **fields) is None


@pytest.fixture
def claude(space, tmp_path):
    agent = Agent("claude", space.path, transcript_path=str(tmp_path / "transcript"))
    assert agent.send("UserPromptSubmit", prompt="do it") is None
    return agent


def author(space, path):
    write = space.do("blame", path)["writes"][0]
    return write["turn"], write["call"]


def statuses(space):
    return [call["status"] for call in space.do("tool-mutations")["mutations"]]


def test_claude_edits_shells_failures_and_notices(claude, space):
    before, edit = space.exact(), ("Edit", "edit", {"file_path": str(space / "app.py")})
    claude.tool("PreToolUse", "Read", "read", edit[2])
    claude.tool("PreToolUse", *edit)
    (space / "app.py.tmp.12.9dc8").write_text("edited")
    (space / "app.py.tmp.12.9dc8").rename(space / "app.py")
    claude.tool("PostToolUse", *edit)
    claude.send("UserPromptSubmit", prompt="<task-notification>\ndone")
    claude.tool("PreToolUse", "Bash", "denied", {"command": "rm -r src"})
    claude.send("PostToolBatch")
    claude.tool("PreToolUse", "Bash", "shell", {"command": "rm .env; false"})
    space.human("rm .env")
    claude.tool("PostToolUseFailure", "Bash", "shell", {}, error="Exit code 1")
    claude.send("Stop")
    assert [author(space, path) for path in ("app.py", ".env")] == [(1, "edit"), (1, "shell")]
    assert statuses(space) == ["success", "aborted", "failed"]
    assert space.do("unattributed")["changes"] == []
    space.do("undo")
    assert space.exact() == before
    told = claude.send("UserPromptSubmit", prompt="again")["hookSpecificOutput"]
    assert told["hookEventName"] == "UserPromptSubmit" and "'app.py'" in told["additionalContext"]


def test_calls_that_never_end_claim_nothing_of_others(claude, space):
    claude.tool("PreToolUse", "Bash", "shell", {"command": "sleep 100"})
    claude.tool("PreToolUse", "Write", "write", {"file_path": "notes.txt"})
    # Once its parent has gone, the writer is no longer below the agent.
    space.human("(while kill -0 $$; do sleep 0.01; done; echo mine >> notes.txt; : > done) &>/dev/null &")
    until((space / "done").exists)
    assert author(space, "notes.txt") == author(space, "done") == (None, None)
    claude.send("UserPromptSubmit", prompt="next")
    assert [c["outcome"] for c in space.do("list", "2")["checkpoints"]] == ["running", "aborted"]
    space.refused("SESSION_BUSY", "undo")
    assert space.do("end-turn")["ended"] and not space.do("end-turn")["ended"]
    space.do("undo", "2")
    assert (space / "notes.txt").read_text() == "notes\nmine\n"


def test_an_interruption_in_the_transcript_ends_the_turn(claude, space, tmp_path):
    def interrupt(when):
        message = {"role": "user", "content": [{"type": "text", "text": "[Request interrupted by user]"}]}
        entry = {"type": "user", "message": message, "timestamp": when.isoformat()}
        with open(tmp_path / "transcript", "a") as transcript:
            print(json.dumps(entry, separators=(",", ":")), file=transcript)

    interrupt(datetime(2020, 1, 1, tzinfo=UTC))
    with INotify() as watch:
        watch.add_watch(tmp_path / "transcript", flags.OPEN)
        # When the transcript is opened for the second time, its old line has been read and acted on.
        assert watch.read(30_000) and watch.read(30_000)
    assert space.do("status")["running"] == ["claude-1"]
    claude.tool("PreToolUse", "Bash", "shell", {"command": "touch made"})
    space.human("touch made")
    interrupt(datetime.now(UTC))
    until(lambda: not space.do("status")["running"])
    space.human("touch typed-after-a-bang")
    assert [author(space, path) for path in ("made", "typed-after-a-bang")] == [(1, "shell"), (None, None)]


def test_work_after_the_turn_has_stopped(claude, space):
    claude.send("Stop")
    claude.tool("PreToolUse", "Bash", "late", {"command": "touch sub"}, agent_id="sub")
    space.human("touch sub")
    space.refused("SESSION_BUSY", "undo")
    claude.send("SubagentStop", agent_id="sub")
    claude.tool("PreToolUse", "Bash", "more", {"command": "touch more"})
    kill(space.pid("orchestrator"))
    space.human("touch more")
    claude.send("SessionEnd")
    assert [author(space, path) for path in ("sub", "more")] == [(1, "late"), (2, "more")]
    space.do("undo", "2")
    assert not (space / "sub").exists()


def test_the_project_is_found_after_the_model_leaves_it(claude, space, tmp_path):
    claude.send("StopFailure", os.environ | {"CLAUDE_PROJECT_DIR": str(space.path)}, cwd=str(tmp_path))
    assert space.do("list")["checkpoints"][0]["outcome"] == "failed"


def test_a_session_that_is_resumed_in_a_fork(claude, space):
    claude.send("Stop")
    fork = space.fork()
    resumed, before = Agent("claude", fork.path), fork.exact()
    assert resumed.send("UserPromptSubmit", prompt="go on") is None
    resumed.tool("PreToolUse", "Bash", "shell", {"command": "rm app.py"})
    fork.human("rm app.py")
    resumed.send("Stop")
    assert author(fork, "app.py") == (1, "shell")
    fork.do("undo")
    assert fork.exact() == before


def test_a_formatter_hook_is_part_of_the_edit(claude, space):
    edit = ("Edit", "edit", {"file_path": "app.py"})
    claude.tool("PreToolUse", *edit)
    payload = {
        "hook_event_name": "PostToolUse",
        "tool_name": "Edit",
        "tool_use_id": "edit",
        "tool_input": edit[2],
    }
    with (
        subprocess.Popen(["sh", "-c", hook_command("claude")], stdin=subprocess.PIPE) as hook,
        subprocess.Popen(["sh", "-c", "sleep 0.4; echo formatted > app.py"], cwd=space.path),
    ):
        hook.communicate(json.dumps(claude.common | payload).encode())
    assert author(space, "app.py") == (1, "edit")


def test_gemini_has_no_call_ids_and_reports_background_jobs(space):
    gemini = Agent("gemini", space.path)
    gemini.send("BeforeAgent", prompt="go")
    for name in ("a", "b"):
        gemini.tool("BeforeTool", "write_file", None, {"file_path": name})
    for name in ("a", "b"):
        (space / name).touch()
    gemini.tool(
        "AfterTool", "write_file", None, {"file_path": "a"}, tool_response={"error": {"message": "no"}}
    )
    gemini.tool("AfterTool", "write_file", None, {"file_path": "b"})
    shell = ("run_shell_command", None, {"command": "read x; touch late"})
    gemini.tool("BeforeTool", *shell)
    with subprocess.Popen(["sh", "-c", shell[2]["command"]], cwd=space.path, stdin=subprocess.PIPE) as job:
        account = f"<untrusted_context>\nCommand moved to background (PID: {job.pid}). Output hidden."
        gemini.tool("AfterTool", *shell, tool_response={"llmContent": account})
        gemini.send("AfterAgent")
        space.human("touch other")
    calls = [call["call"] for call in space.do("tool-mutations")["mutations"]]
    assert [author(space, path)[1] for path in ("a", "b", "late", "other")] == [*calls, None]
    assert statuses(space) == ["failed", "success", "success"]


@pytest.mark.parametrize(
    ("account", "outcome"),
    [
        ("Output: no\nExit Code: 3\nProcess Group PGID: 7", "failed"),
        ("Output: \nSignal: 9\nProcess Group PGID: 7", "failed"),
        ("Output: a log says\nExit Code: 3\nand goes on\nProcess Group PGID: 7", None),
        ("Command was cancelled by user before it could complete.", "aborted"),
    ],
)
def test_geminis_shell_endings(account, outcome):
    response = {"llmContent": f"<untrusted_context>\n{account}\n</untrusted_context>"}
    payload = {"hook_event_name": "AfterTool", "session_id": "s", "tool_name": "run_shell_command"}
    assert translate("gemini", payload | {"tool_response": response}).get("outcome") == outcome


def test_codex_patches_and_overlapping_shells(space):
    codex = Agent("codex", space.path, transcript_path=None)
    codex.send("UserPromptSubmit", prompt="go")
    patch = {
        "command": "*** Begin Patch\r\n*** Update File: notes.txt\r\n*** Move to: my notes\r\n*** End Patch"
    }
    for id in ("failed", "retry"):
        codex.tool("PreToolUse", "apply_patch", id, patch)
    (space / "notes.txt").rename(space / "my notes")
    codex.tool("PostToolUse", "apply_patch", "retry", patch, tool_response="Exit code: 0\n")
    for id in ("one", "two"):
        codex.tool("PreToolUse", "Bash", id, {"command": "touch"})
    space.human("touch one", os.environ | {"CODEX_TOOL_CALL_ID": "one"})
    codex.send("Interrupt")
    assert [author(space, path)[1] for path in ("notes.txt", "my notes", "one")] == ["retry", "retry", "one"]
    assert space.do("list")["checkpoints"][0]["outcome"] == "aborted"
    # Typing into a shell of an earlier turn has no hook.
    codex.send("UserPromptSubmit", prompt="go on")
    space.human("touch typed", os.environ | {"CODEX_TOOL_CALL_ID": "two"})
    assert author(space, "typed") == (2, None)


def test_nothing_happens_where_tmfs_is_not_tracking(spaces, tmp_path):
    space = spaces(mount=None)
    agent = Agent("claude", space.path)
    assert agent.send("UserPromptSubmit", prompt="x") is run_hook("claude", b"junk", space.path) is None
    assert not (tmp_path / "state").exists()
    space.do("mount", "--no-mount")
    agent.send("UserPromptSubmit", prompt="x")
    (space / "between").touch()
    agent.tool("PreToolUse", "Write", "write", {"file_path": "new/made"})
    space.human("mkdir new; touch new/made beside")
    agent.tool("PostToolUse", "Write", "write", {})
    agent.send("Stop")
    assert author(space, "new/made") == (1, "write")
    assert author(space, "between") == author(space, "beside") == (None, None)
    space.cli("unmount")
    with open(space.state.log) as log:
        log.read()
        assert agent.send("UserPromptSubmit", prompt="x") is None
        assert log.read() == ""
    with space.connect():  # an orchestrator that is up for some other reason
        assert agent.send("UserPromptSubmit", prompt="x") is None
        status = space.do("status")
    assert (status["mode"], status["running"]) == ("off", [])


def test_bad_input_warns_and_never_blocks(space):
    (space / "json.py").write_text("raise SystemExit(2)")
    huge = b'{"prompt": "' + b"x" * LARGEST_PAYLOAD + b'"}'
    for content in (b"", b"[1]", b"[" * 100_000, b"{}", b'{"hook_event_name": "Stop"}', huge):
        assert list(run_hook("claude", content, space.path)) == ["systemMessage"]
    assert "hooks install" in run_hook("vim", b"{}", space.path)["systemMessage"]
    agent = Agent("claude", space.path)
    assert agent.send("SomethingNew") is agent.send("UserPromptSubmit", prompt="\ud83d\0") is None
    agent.tool("PreToolUse", "mcp__x", 7, "not an object")
    agent.tool("PreToolUse", "Write", "odd", {"file_path": "\0\ud83d"})
    assert statuses(space) == ["running", "running"]


def test_a_hook_gives_up_on_a_stuck_orchestrator_and_imports_little(space):
    program = """
import os, sys, tm_plugin.hooks.__main__ as hook
assert not {"trio", "msgspec", "pygit2", "argparse", "subprocess"} & set(sys.modules)
hook.HOOK_SECONDS = 1
hook.main()
"""
    payload, pid = json.dumps({"hook_event_name": "Stop", "session_id": "s"}), space.pid("orchestrator")
    os.kill(pid, signal.SIGSTOP)
    try:
        options = {"input": payload, "cwd": space.path, "text": True, "timeout": 60}
        output = subprocess.check_output([sys.executable, "-P", "-c", program, "claude"], **options)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert "no answer" in json.loads(output)["systemMessage"]


def test_claudes_sandbox_and_worktrees(claude, space):
    before = space.exact()
    claude.tool("PreToolUse", "EnterWorktree", "enter", {"name": "w"})
    space.human("git worktree add -q .claude/worktrees/w")
    (space / ".git/worktrees/w/CLAUDE_BASE").write_text("by the agent's own process")
    claude.tool("PostToolUse", "EnterWorktree", "enter", {})
    claude.tool("PreToolUse", "Bash", "shell", {"command": "touch made"})
    (space / ".claude/.cc-writes").mkdir()
    space.human('bwrap --dev-bind / / --ro-bind /dev/null "$PWD/.bashrc" touch made')
    (space / ".bashrc").unlink()
    claude.tool("PostToolUse", "Bash", "shell", {})
    claude.send("Stop")
    assert space.do("tool-mutations")["mutations"][-1]["paths"] == [".claude/.cc-writes", "made"]
    assert space.do("unattributed")["changes"] == []
    space.do("undo")
    assert space.exact() == before and space.human("git worktree list").count("\n") == 1
