"""`endless.py SIGN COMMAND…` runs a command until it prints SIGN, and then presses Ctrl-C."""

import os
import signal
import subprocess
import sys
from threading import Timer

sign, *command = sys.argv[1:]
with subprocess.Popen(
    command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
) as process:
    watchdog = Timer(60, os.killpg, [process.pid, signal.SIGKILL])
    watchdog.start()
    is_stopped = False
    for line in process.stdout:
        print(line, end="")
        if sign in line and not is_stopped:
            is_stopped = True
            os.killpg(process.pid, signal.SIGINT)
watchdog.cancel()
# npm passes the signal on as its own end.
if not is_stopped or process.returncode not in (0, -signal.SIGINT, 128 + signal.SIGINT):
    sys.exit(f"{command} ended with {process.returncode}")
