"""What an agent runs at each event. Whatever goes wrong, it exits 0: other statuses can block the agent."""

import json
import os
import signal
import sys

from tm_plugin.hooks.protocols import HOOK_SECONDS
from tm_plugin.hooks.relay import relay


def _give_up(number: int, frame: object) -> None:
    raise TimeoutError(f"There was no answer in {HOOK_SECONDS} seconds. Run `tmfs status`.")


def main() -> None:
    try:
        signal.signal(signal.SIGALRM, _give_up)
        signal.alarm(HOOK_SECONDS)
        try:
            output = relay(sys.argv[-1], sys.stdin.buffer)
        finally:
            signal.alarm(0)
    except Exception as error:
        output = {"systemMessage": f"tmfs may have missed this step, so undo may not cover it. {error}"}
    try:
        if output:
            print(json.dumps(output), flush=True)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
