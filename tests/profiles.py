"""A compute profile of an invented machine that batches."""

import json

from support import write

INVENTED = {
    "format": 1,
    **dict.fromkeys(("hardware", "runtime", "opticnerve", "photographs"), "invented"),
    "date": "2027-01-01",
    "largest_batch": 8,
    "edge": {"segment": {"1": [5, 25]}},
    "cloud": {"segment": {"1": [130], "8": [200]}, "raw": {"1": [330], "8": [400]}},
}


def profile(folder, **changes):
    return write(folder, json.dumps(INVENTED | changes), "gpu.json")
