-- The current format, as a new ledger gets it. Older ledgers reach it through the format-N.sql files.
-- Times are seconds since the epoch. Paths are bytes, relative to the workspace.
-- A `workspace` is "main" or the name of a fork.

CREATE TABLE project (
    engine TEXT NOT NULL,           -- "git" or "manifest" as the project was first found, or "sealed"
    quarantine_sealed INTEGER NOT NULL DEFAULT 0,
    tidied REAL NOT NULL DEFAULT 0  -- when retention last ran to its end; 0 if files await deletion
);

CREATE TABLE workspaces (
    name TEXT PRIMARY KEY,
    mode TEXT NOT NULL DEFAULT 'off',  -- how the user asked to track it: "mount", "no-mount" or "off"
    root BLOB,                      -- where the real directory was last seen
    mount_at BLOB,                  -- NULL when mounted in place
    branch TEXT NOT NULL,           -- the branch that new checkpoints join
    cursor INTEGER,                 -- the parent of the next checkpoint
    segment INTEGER NOT NULL DEFAULT 0,  -- the last spool segment that `writes` holds
    -- The last capture. The changed set is the paths of the writes after `captured`.
    tree BLOB,
    repositories BLOB,
    captured INTEGER NOT NULL DEFAULT 0,
    horizon INTEGER NOT NULL DEFAULT 0,  -- writes up to this one have been pruned
    -- Forks only.
    parent TEXT REFERENCES workspaces,
    base INTEGER,                   -- the checkpoint that it was made from
    lower BLOB,                     -- the tree under its upper directory
    created REAL,
    dropped REAL
);

-- Stat data of the files in `workspaces.tree`, so that a scan need not read them again.
CREATE TABLE files (
    workspace TEXT NOT NULL,
    path BLOB NOT NULL,
    inode INTEGER NOT NULL,
    size INTEGER NOT NULL,
    signature BLOB NOT NULL,        -- empty if the file was too new for its times to be trusted
    PRIMARY KEY (workspace, path)
) WITHOUT ROWID;
CREATE INDEX files_by_inode ON files (workspace, inode);

CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL,
    branch TEXT NOT NULL,
    parent INTEGER,
    kind TEXT NOT NULL,
    time REAL NOT NULL,
    tree BLOB NOT NULL,
    git_commit BLOB,
    repositories BLOB NOT NULL,     -- msgpack: path -> HEAD, branch, unfinished operation
    captured INTEGER NOT NULL,      -- the last write that it includes
    changed INTEGER NOT NULL,       -- files that differ from the parent
    incomplete BLOB NOT NULL,       -- msgpack: path -> why it was not read, or not read at rest
    label TEXT,
    turn INTEGER,
    call INTEGER,
    merged INTEGER                  -- a second parent: the checkpoint that was adopted
);
CREATE INDEX checkpoints_by_parent ON checkpoints (parent);
CREATE INDEX checkpoints_by_position ON checkpoints (workspace, captured);
CREATE INDEX checkpoints_by_branch ON checkpoints (branch, id);
CREATE INDEX checkpoints_by_label ON checkpoints (label) WHERE label IS NOT NULL;

CREATE TABLE writers (
    id INTEGER PRIMARY KEY,
    pid INTEGER NOT NULL,
    started INTEGER NOT NULL,
    command TEXT NOT NULL,
    building INTEGER NOT NULL DEFAULT 0,  -- whether it is a build tool, or runs below one
    UNIQUE (pid, started, command)
);

-- Complete: whatever differs between two captures has a row here, in the order in which it happened.
CREATE TABLE writes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL,
    time REAL NOT NULL,
    op TEXT NOT NULL,
    path BLOB NOT NULL,
    before BLOB NOT NULL,           -- msgpack: events.Before
    other BLOB,
    shared_inode INTEGER,
    writer INTEGER,                 -- NULL if the write was not observed
    evidence TEXT NOT NULL,         -- what `turn` rests on, or why it is NULL
    turn INTEGER,                   -- NULL unless the write was shown to be an agent's
    call INTEGER,
    restore INTEGER                 -- set on tmfs's own writes
);
CREATE INDEX writes_by_path ON writes (workspace, path, id);

-- A timeline is one conversation. Going back gives it a new session, so it may have several.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    timeline TEXT NOT NULL,         -- the id of its first session
    workspace TEXT NOT NULL,
    agent TEXT NOT NULL,
    active REAL NOT NULL
);

CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL,
    timeline TEXT NOT NULL,
    session TEXT NOT NULL,
    parent INTEGER,
    number INTEGER NOT NULL,
    prompt TEXT NOT NULL,
    anchor INTEGER,                 -- where the session's log stood before the turn; NULL at its start
    pid INTEGER NOT NULL,           -- the agent's process
    started INTEGER NOT NULL,
    opening INTEGER NOT NULL,       -- checkpoints
    closing INTEGER,
    changed INTEGER,                -- how many paths its own writes left changed
    outcome TEXT NOT NULL DEFAULT 'running',
    error TEXT,
    question TEXT,                  -- the agent's ids of its first and last message
    answer TEXT,
    gap TEXT                        -- why some writes during it may not have been recorded; NULL if all were
);
CREATE INDEX turns_by_timeline ON turns (timeline);
CREATE INDEX turns_running ON turns (workspace) WHERE outcome = 'running';

-- The paths that a turn's own writes left changed. They outlast those writes in the ledger.
CREATE TABLE turn_paths (
    turn INTEGER NOT NULL,
    path BLOB NOT NULL,
    PRIMARY KEY (turn, path)
) WITHOUT ROWID;

CREATE TABLE calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    turn INTEGER NOT NULL,
    stamp TEXT NOT NULL UNIQUE,     -- what its processes carry in their environment
    name TEXT NOT NULL,             -- the agent's own id for the call
    parent TEXT,                    -- the name of the call that it runs within
    worker TEXT NOT NULL,           -- the session that made it: the turn's, or a subagent's
    tool TEXT NOT NULL,
    summary TEXT NOT NULL,
    targets BLOB NOT NULL,          -- msgpack: the paths that its arguments name
    background INTEGER NOT NULL DEFAULT 0,  -- whether it left a job running on purpose
    pid INTEGER NOT NULL,           -- the agent's process
    started INTEGER NOT NULL,
    began INTEGER NOT NULL,         -- in clock ticks since boot, like `started`
    outcome TEXT NOT NULL DEFAULT 'running',
    error TEXT
);
CREATE INDEX calls_by_turn ON calls (turn);
CREATE INDEX calls_by_name ON calls (name);
CREATE INDEX calls_running ON calls (turn) WHERE outcome = 'running';

-- Where each conversation stood, from a checkpoint on. A timeline's last row is where it stands now.
CREATE TABLE positions (
    id INTEGER PRIMARY KEY,
    timeline TEXT NOT NULL,
    checkpoint INTEGER NOT NULL,
    turn INTEGER,                   -- its last turn; NULL before the first
    session TEXT NOT NULL,
    anchor INTEGER
);
CREATE INDEX positions_by_timeline ON positions (timeline, id);

-- What the model is told with its next prompt.
CREATE TABLE notices (
    id INTEGER PRIMARY KEY,
    workspace TEXT NOT NULL,
    timeline TEXT,                  -- NULL for whichever agent works there next
    text TEXT NOT NULL
);

-- The journal. A row that is not 'done' or 'failed' is finished or rolled back at the next start.
CREATE TABLE restores (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL,
    command TEXT NOT NULL,
    timeline TEXT,
    target INTEGER NOT NULL,        -- checkpoints
    rescue INTEGER NOT NULL,
    reverses INTEGER,               -- the restore that a redo takes back
    moved INTEGER NOT NULL,         -- whether it moved the timeline's position
    staging BLOB NOT NULL,
    steps BLOB NOT NULL,            -- msgpack; emptied once finished
    state TEXT NOT NULL,            -- 'staging', 'applying', 'committed', 'done' or 'failed'
    -- The rest are NULL until it commits, and in restores of format 1.
    position INTEGER,               -- the last write before its own
    reversals BLOB,                 -- msgpack: for each file, the writes that it took out and put back
    request BLOB,                   -- msgpack: what it was asked to do, for `finish` and `recover`
    result INTEGER                  -- the checkpoint after it
);

-- What was done outside the files. No restore reverses it.
CREATE TABLE effects (
    id TEXT NOT NULL,
    checkpoint INTEGER NOT NULL,
    adapter TEXT NOT NULL,
    operation TEXT NOT NULL,
    failure TEXT NOT NULL,          -- what it means if it is left as it is
    reversible INTEGER NOT NULL,
    compensation TEXT,
    status TEXT NOT NULL,           -- 'unresolved', 'unknown', 'compensated' or 'acknowledged'
    recorded REAL NOT NULL,
    key TEXT,                       -- the idempotency key of the attempts to compensate it
    attempted REAL,
    note TEXT,
    PRIMARY KEY (checkpoint, id)
);

CREATE TABLE plans (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    options BLOB NOT NULL,
    fingerprint BLOB NOT NULL,
    expires REAL
);

-- The user's repositories as of the last capture. `directory` is the path of a Git directory, such as ".git".
CREATE TABLE git_parts (
    workspace TEXT NOT NULL,
    kind INTEGER NOT NULL,          -- git_history.PartKind
    directory BLOB NOT NULL,
    name BLOB NOT NULL,
    value BLOB NOT NULL,
    detail BLOB NOT NULL,           -- a file's stat data, or why Git cannot read a directory
    PRIMARY KEY (workspace, kind, directory, name)
) WITHOUT ROWID;

-- Each change to one of those parts, and its author.
CREATE TABLE git_changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL,
    batch INTEGER NOT NULL,         -- the first change that the same capture found
    checkpoint INTEGER NOT NULL,    -- the first that includes it
    position INTEGER NOT NULL,      -- the last write before that capture
    directory BLOB NOT NULL,
    kind INTEGER NOT NULL,
    name BLOB NOT NULL,
    before BLOB,                    -- NULL if there was no such part
    after BLOB,
    how INTEGER NOT NULL,           -- git_history.How
    writer INTEGER,
    turn INTEGER,
    call INTEGER,
    restore INTEGER,
    reverses BLOB NOT NULL          -- msgpack: the changes that a restore's change took back
);
CREATE INDEX git_changes_by_checkpoint ON git_changes (workspace, checkpoint);

-- What each unfinished restore does to the repositories.
CREATE TABLE git_restores (
    restore INTEGER PRIMARY KEY,
    workspace TEXT NOT NULL,
    steps BLOB NOT NULL             -- msgpack
);

-- The files of a checkpoint that must stay on this machine. A prune adds the rows, since it removes the evidence.
CREATE TABLE exposures (
    checkpoint INTEGER PRIMARY KEY,
    paths BLOB NOT NULL             -- msgpack
);
