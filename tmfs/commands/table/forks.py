"""Forks, and history that leaves the project."""

from tmfs.commands.spec import Command, Parameter, Repeat, Takes
from tmfs.commands.table.shared import CHECKPOINT, PLAN, PREVIEW, RESTORING

COMMANDS: tuple[Command, ...] = (
    Command(
        "fork",
        "Open a checkpoint as a separate workspace",
        "tmfs.commands.handlers.forks:fork",
        (
            CHECKPOINT,
            Parameter("branch", "BRANCH", "a new name"),
            Parameter(
                "in_place", "--in-place", "rewind this workspace onto a new branch instead", Takes.SWITCH
            ),
            *RESTORING,
        ),
        ("fork latest try-sqlite", "fork c4 retry --in-place"),
        "It is ready to build and test, and nothing done in it reaches this one. Inside DSH, the conversation "
        "comes along. The modes, --preview and --plan are for --in-place.",
        reply="forks:ForkReply",
    ),
    Command(
        "adopt",
        "Merge a fork's changes into this workspace",
        "tmfs.commands.handlers.forks:adopt",
        (
            Parameter("branch", "BRANCH", "a fork or any other branch"),
            Parameter(
                "commits", "--commits", "also put the fork's commits on the current Git branch", Takes.SWITCH
            ),
            *RESTORING,
        ),
        ("adopt try-sqlite --preview", "adopt try-sqlite --commits"),
        "It merges by default, and `redo` takes it back. Typed inside that fork, it merges into the parent.",
        reply="restoring:RestoreReply",
    ),
    Command(
        "drop",
        "Remove a fork, and keep its checkpoints",
        "tmfs.commands.handlers.removing:drop",
        (Parameter("branch", "BRANCH", "the fork"), PREVIEW, PLAN),
        ("drop try-sqlite --preview", "drop try-sqlite"),
        "It names the changes, ignored files and commits that only the fork has.",
        reply="losses:DropReply",
    ),
    Command(
        "tree",
        "Draw the history: branches, turns and outcomes",
        "tmfs.commands.handlers.tree:tree",
        (
            Parameter(
                "limit", "LIMIT", "how many recent steps to draw (default 20)", Takes.COUNT, Repeat.OPTIONAL
            ),
        ),
        ("tree", "tree 100"),
        reply="history:TreeReply",
    ),
    Command(
        "reflection",
        "Show what went wrong in attempts from a checkpoint",
        "tmfs.commands.handlers.forks:reflection",
        (CHECKPOINT._replace(repeat=Repeat.OPTIONAL),),
        ("reflection", "reflection c4"),
        "After a fork, rewind or undo, the model is given this once, with its next prompt.",
        reply="forks:ReflectionReply",
    ),
    Command(
        "export",
        "Write a checkpoint to a directory or archive, or its history to a bundle",
        "tmfs.commands.handlers.transfer:export",
        (
            CHECKPOINT,
            Parameter("destination", "DEST", "a new directory, or a .tar, .tar.gz, .tar.xz, .zip or .bundle"),
            Parameter("all", "--all", "put every branch in the bundle", Takes.SWITCH),
            Parameter(
                "with_ignored",
                "--with-ignored",
                "include ignored files that a turn made visible",
                Takes.SWITCH,
            ),
        ),
        ("export c4 ../snapshot", "export latest ../app.tar.gz", "export latest ../history.bundle --all"),
        "What is exported is not encrypted.",
        reply="forks:ExportReply",
    ),
    Command(
        "import",
        "Add the checkpoints of a bundle, on branches of their own",
        "tmfs.commands.handlers.transfer:import_bundle",
        (
            Parameter("bundle", "FILE", "made by `export`"),
            Parameter("name", "--as NAME", "the branches become NAME/main and so on (default: imported)"),
        ),
        ("import ../history.bundle", "import ../history.bundle --as laptop"),
        "No file changes: fork or restore them afterwards.",
        reply="forks:ImportReply",
    ),
)
