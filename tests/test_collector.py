import subprocess
import sys

# Each session lives while 500 others start, and then is garbage that only the collector can free.
CHURN = """
import collections, corral.cli, corral.server, weakref
class Session(list): pass
corral.server._settle_collector()
working, unfreed, most = collections.deque(maxlen=500), weakref.WeakValueDictionary(), 0
for number in range(10_000):
    unfreed[number] = session = Session()
    session += ([session] for _ in range(200))
    working.append(session)
    most = max(most, len(unfreed))
print(most)
"""


def test_finished_sessions_do_not_pile_up_between_collections():
    assert int(subprocess.check_output([sys.executable, "-c", CHURN])) < 2500
