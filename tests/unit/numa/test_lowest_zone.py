import numpy as np
import pytest

from kscheduler.numa.lowest_zone import lowest_zone, lowest_zone_ranks


@pytest.mark.parametrize("nodes", [40, 1500])
@pytest.mark.parametrize("zones", [1, 4, 64])
@pytest.mark.parametrize("cpus", [0, 3, 50, 100])  # From all first zones fitting to no zone.
def test_many_nodes_at_once_get_the_zones_that_each_gets_alone(nodes, zones, cpus):
    random = np.random.default_rng(0)
    wants = [(random.integers(0, 100, (zones, nodes)), amount) for amount in (cpus, min(cpus, 4))]
    alone = [lowest_zone([(free[:, row], n) for free, n in wants], zones) for row in range(nodes)]
    assert lowest_zone_ranks(wants).tolist() == [0 if z is None else zones - z for z in alone]
