"""From starting the command to a yes from `/readyz`, once a first start has compiled the kernels."""

from benchmarks.cases import Row, Timing
from benchmarks.measure import Settings, duration, megabytes
from benchmarks.server import serve

GOAL_SECONDS = 5


def restart(settings: Settings) -> Row:
    times = []
    for _ in range(1 + settings.repeats):
        with serve() as server:
            times.append(server.seconds_to_ready)
    slowest = max(times[1:])
    goal = f"{GOAL_SECONDS} s, {'met' if slowest <= GOAL_SECONDS else 'missed'}"
    return {"slowest": duration(slowest), "idle memory": megabytes(server.memory.idle), "goal": goal}


CASES = [Timing("restart to ready", restart)]
