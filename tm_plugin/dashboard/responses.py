"""JSON replies, and the HTTP status of each error code."""

import json
from typing import TypedDict

from starlette.responses import Response

from tmfs.errors import TmfsError
from tmfs.protocol.replies.common import ErrorFacts

_STATUSES = {
    400: ("BAD_REQUEST", "PATH_OUTSIDE_WORKSPACE"),
    401: ("UNAUTHORIZED",),
    403: ("FORBIDDEN",),
    405: ("METHOD_NOT_ALLOWED",),
    413: ("BODY_TOO_LARGE", "SNAPSHOT_SIZE_LIMIT"),
    422: ("UNSUPPORTED_WORKSPACE_STATE",),
    500: ("INTERNAL_ERROR", "IO_ERROR", "STORE_DAMAGED", "LEDGER_DAMAGED", "RESTORE_INCOMPLETE"),
    502: ("HOST_FAILED", "HOST_UNAVAILABLE", "WORKSPACE_HOST_INVALID_RESULT"),
}
_STATUS_OF = {code: status for status, codes in _STATUSES.items() for code in codes}


class Refusal(TypedDict):
    """The body of every answer that is not a success. It repeats the error's `code` and `paths`."""

    error: ErrorFacts
    code: str
    paths: list[str]


def json_response(data: object, status: int = 200) -> Response:
    # ASCII, so that a file name that is not UTF-8 survives as its escapes.
    return Response(json.dumps(data, separators=(",", ":")), status, media_type="application/json")


def refusal(error: TmfsError) -> Response:
    status = _STATUS_OF.get(error.code, 404 if error.code.endswith("NOT_FOUND") else 409)
    return json_response({"error": error.to_json(), "code": error.code, "paths": error.paths}, status)
