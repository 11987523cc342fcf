import subprocess
import sys

# In a process of its own, because the guest's loop takes over SIGCHLD and reaps every child.
PROGRAM = """
import time
from corral.sandbox.guest.loop import Loop
from corral.sandbox.guest.worker import Worker

def finish(result):
    print(result)
    loop.stop()

loop = Loop()
Worker(loop, lambda: "the result", 5, finish)
loop.fork(lambda: time.sleep(1), lambda code: None)
loop.run()
"""


def test_a_result_arrives_although_a_later_child_holds_its_pipe_open():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "the result\n"
