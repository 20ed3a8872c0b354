"""A routing policy: the path whose narrowest link is widest, and of those the quickest.

opticnerve run metro-ring --plugin examples/widest_path.py --set controller.routing=widest
"""

import networkx

from opticnerve.experiments.plugins import routing_policy


@routing_policy("widest")
def widest(graph, source, target, slice):
    tree = networkx.maximum_spanning_tree(graph, weight="rate")  # it holds a widest path between any two switches
    route = networkx.shortest_path(tree, source, target)
    width = min(graph.edges[hop]["rate"] for hop in networkx.utils.pairwise(route))
    wide_enough = graph.edge_subgraph((a, b) for a, b, rate in graph.edges(data="rate") if rate >= width)
    return networkx.shortest_path(wide_enough, source, target, weight="delay")
