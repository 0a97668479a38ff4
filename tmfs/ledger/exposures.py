"""The table of files that were ignored before a checkpoint came to hold them."""

import msgspec

from tmfs.ledger.database import Database


class Exposures:
    """What was worked out from checkpoints and writes that may since have been pruned."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> dict[int, frozenset[bytes]]:
        rows = self._db.run("SELECT checkpoint, paths FROM exposures").fetchall()
        return {id: msgspec.msgpack.decode(paths, type=frozenset[bytes]) for id, paths in rows}

    def remember(self, exposed: dict[int, frozenset[bytes]]) -> None:
        """Store the exposed paths of those checkpoints that still exist, and forget the others'."""
        rows = ((msgspec.msgpack.encode(paths), id) for id, paths in exposed.items())
        self._db.run("DELETE FROM exposures WHERE checkpoint NOT IN (SELECT id FROM checkpoints)")
        self._db.run_many("INSERT OR IGNORE INTO exposures SELECT id, ? FROM checkpoints WHERE id = ?", rows)
