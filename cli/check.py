"""`check` and `doctor`."""

import json
from argparse import Namespace

from ..experiments.scenario.describe import describe
from .main import NO_VERDICT
from .run import scenario_of
from .terminal import print_table


def check(options: Namespace) -> int:
    built = describe(scenario_of(options))
    if options.json:
        print(json.dumps(built, indent=1))
        return 0
    labelled = ["label in the file"] * any("label" in row for row in built["switches"].values())
    print_table(
        ["switch", "datapath id", *labelled], ([name, *row.values()] for name, row in built["switches"].items())
    )
    print_table(
        ["link", "from", "to", "Mbit/s", "delay ms"],
        (
            [
                row["name"],
                *map("{}:{}".format, row["between"], row["ports"]),
                f"{row['rate_mbps']:g}",
                f"{row['delay_ms']:g}",
            ]
            for row in built["links"]
        ),
        numbers_from=3,
    )
    print_table(["cell", "port"], ([name, f"{row['switch']}:{row['port']}"] for name, row in built["cells"].items()))
    slices = (
        [name, *(row[key] for key in ("resource", "mark", "s_nssai", "5qi", "priority")), f"{row['delay_budget_ms']:g}"]
        for name, row in built["slices"].items()
    )
    print_table(
        ["slice", "type", "mark (DSCP)", "S-NSSAI", "5QI", "priority", "delay budget ms"], slices, numbers_from=2
    )
    print_table(
        ["device", "address", "port", "slice", "cell", "uplink alone, Mbit/s"],
        (
            [
                name,
                row["address"],
                f"{row['switch']}:{row['port']}",
                *(row[key] or "-" for key in ("slice", "cell", "uplink_mbps")),
            ]
            for name, row in built["endpoints"].items()
        ),
        numbers_from=5,
    )
    paths = ([row["slice"], " > ".join(row["switches"]), f"{row['delay_ms']:g}"] for row in built["paths"])
    print_table(["slice", "path", "delay ms"], paths, numbers_from=2)
    print_table(["at s", "event"], ([f"{row['at_s']:g}", row["text"]] for row in built["events"]))
    for note in built["notes"]:
        print(f"Note: {note}.")
    print(f"{built['name']} is valid.")
    return 0


def doctor(_: Namespace) -> int:
    from ..experiments import emulator  # noqa: F401 - it refuses any system but Linux
    from ..topologies.emulation.host_check import examine_host

    findings = list(examine_host())
    for finding in findings:
        state = "ok" if not finding.problem else "MISSING" if finding.essential else "note"
        print(
            f"{state:8}{finding.subject}"
            + (f": {finding.problem}\n{'':8}Fix: {finding.fix}" if finding.problem else "")
        )
    lacking = any(finding.problem and finding.essential for finding in findings)
    print(f"This host {'cannot' if lacking else 'can'} run the emulator.")
    if lacking:
        print("The twin needs none of this: add `--backend simulate`.")
    return NO_VERDICT if lacking else 0
