"""Run a command, and print its seconds and peak MiB. Its own output goes to standard error.

A process's peak memory starts from its parent's, so the parent must be as small as this one.
"""

import os
import sys
import time

start = time.perf_counter()
to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
_, status, usage = os.wait4(
    os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=to_stderr), 0
)
print([time.perf_counter() - start, usage.ru_maxrss / 1024])
sys.exit(os.waitstatus_to_exitcode(status))
