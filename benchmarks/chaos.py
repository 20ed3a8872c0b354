"""Kills, restarts and partitions among real cameras and clouds, and how soon a camera is back. Takes a seed."""

import random
import sys

from harness import header, link, row, run

CAMERAS, SECONDS, FAULTS = 10, 125, 240
NETWORK = {
    "topology": {
        "switches": ["access", "east", "west"],
        "links": [link("access", side, delay="5ms") | {"name": side, "bfd": False} for side in ("east", "west")],
    },
    "clouds": {f"{side}-cloud": {"at": side, "compute": {"fixed": "10ms", "workers": 4}} for side in ("east", "west")},
}


def cameras(count, every, clouds):
    return {
        "cam": {
            "count": count,
            "at": "access",
            "cloud": clouds,
            "arrivals": {"every": every},
            "compute": {"fixed": "3ms"},
        }
    }


def faults(seed):
    """None overlaps another of its subject, so each one really happens."""
    draw, spans, events = random.Random(seed), {}, []
    while len(events) < FAULTS:
        kind, subject, longest = draw.choice(
            [("kill", f"cam{draw.randint(1, CAMERAS)}", 2)] * 4
            + [("kill", draw.choice(list(NETWORK["clouds"])), 1.5)] * 2
            + [(draw.choice(["fail_link", "blackhole_link"]), draw.choice(["east", "west"]), 4)]
        )
        start, length = draw.uniform(0, SECONDS - 5), draw.uniform(0.05, longest)
        if all(start > end + 0.3 or start + length + 0.3 < begin for begin, end in spans.setdefault(subject, [])):
            spans[subject].append((start, start + length))
            events.append({"at": f"{start:.3f}s", kind: subject, "for": f"{length:.3f}s"})
    return events


def chaos(seed):
    load = {
        "cameras": cameras(CAMERAS, "125ms", list(NETWORK["clouds"])),
        "seed": seed,
        "events": (events := faults(seed)),
    }
    summary, rows = run(NETWORK | load | {"duration": f"{SECONDS}s", "drain": "60s"})
    killed = [event["kill"] for event in events if "kill" in event]
    of_cameras, records = sum(name.startswith("cam") for name in killed), summary["records"]
    lost = sum(one["status"] != "answered" for one in rows) + records["missing"]
    row(
        seed,
        len(rows),
        of_cameras,
        len(killed) - of_cameras,
        FAULTS - len(killed),
        records["stored"],
        lost,
        records["twice"],
    )
    return not lost and not records["twice"]


def reconnection():
    """From the end of an outage to the first answer, with a single cloud."""
    lengths = [0.3, 0.8, 1.5, 1.9, 3.2, 7.5]
    header("Outage", *(f"{length} s" for length in lengths))
    for kind, subject in (("blackhole_link", "east"), ("kill", "east-cloud")):
        starts = [1 + sum(lengths[:index]) + 2.5 * index for index in range(len(lengths))]
        events = [{"at": f"{at:.1f}s", kind: subject, "for": f"{n}s"} for at, n in zip(starts, lengths, strict=True)]
        load = {"cameras": cameras(1, "50ms", ["east-cloud"]), "events": events}
        _, rows = run(NETWORK | load | {"duration": f"{starts[-1] + lengths[-1] + 2:.1f}s"})
        times = [float(one["captured_s"]) + float(one["latency_ms"]) / 1000 for one in rows]
        ends = map(sum, zip(starts, lengths, strict=True))
        row(f"`{kind}`", *(f"{1000 * (min(time for time in times if time > end) - end):.0f} ms" for end in ends))


if __name__ == "__main__":
    header("Seed", "Images", "Cameras killed", "Clouds killed", "Partitions", "Records", "Lost", "Recorded twice")
    sound = chaos(int(sys.argv[1]) if sys.argv[1:] else 1)
    reconnection()
    sys.exit(not sound)
