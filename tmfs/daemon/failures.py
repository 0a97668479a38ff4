"""Turning whatever goes wrong in a request into the error that its caller gets."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import apsw

from tmfs.errors import TmfsError, from_os_error
from tmfs.state import State
from tmfs.upkeep import salvage

log = logging.getLogger(__name__)


@contextmanager
def reporting(state: State, what: str) -> Iterator[None]:
    """Log any unexpected failure of `what`, and raise it as a TmfsError."""
    try:
        yield
    except TmfsError:
        raise
    except OSError as error:
        log.warning("%s: %s", what, error.strerror or error)
        raise from_os_error(error) from None
    except (apsw.CorruptError, apsw.NotADBError) as error:
        log.warning("%s: the ledger is damaged: %s", what, error)
        raise salvage.damaged(error) from None
    except apsw.Error as error:
        log.warning("%s: %s", what, error)
        hint = f"Check the free space under {state.directory}, then run `tmfs fsck`."
        raise TmfsError("IO_ERROR", f"The ledger failed: {error}.", hint) from None
    except Exception as error:
        log.exception("%s failed", what)
        hint = f"This is a bug in tmfs. Please report it with the end of {state.log}."
        raise TmfsError("INTERNAL_ERROR", repr(error), hint) from None
