"""A cell scheduler: proportional fairness, weighted by how long a device has waited (M-LWDF).

opticnerve run rural-clinic --plugin examples/longest_wait.py --set cells.town.scheduler=longest-wait
"""

from opticnerve.experiments.plugins import cell_scheduler


@cell_scheduler("longest-wait")
def longest_wait(device):
    return device.waited * device.rate / (device.average + 1)
