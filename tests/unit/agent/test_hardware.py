import shutil

import pytest

from kscheduler.agent.faults import Fault
from kscheduler.agent.hardware import read_cpu_info, read_hardware
from kscheduler.agent.host import Host
from kscheduler.api.koordinator import CPUBasicInfo
from kubelet_rig.machine import build_machine
from tests.made_up_host import CPUS, ZONES, make_host, put

GIB = 1 << 30


def read(root):
    return read_hardware(Host(root))


def test_zones_have_cpus_memory_pages_and_distances(tmp_path):
    pages = {"hugepages-1Gi": [2, 0], "hugepages-2Mi": [0, 512]}
    first, second = read(make_host(tmp_path, build_machine(sockets=2, hugepages=pages))).zones
    assert (first.cpus, first.memory) == ({0, 1, 2, 3, 8, 9, 10, 11}, 16 * GIB)
    assert first.hugepages == {"hugepages-1Gi": 2 * GIB, "hugepages-2Mi": 0}
    assert second.hugepages == {"hugepages-1Gi": 0, "hugepages-2Mi": GIB}
    assert (first.distances, second.distances) == ((10, 32), (32, 10))


def test_core_ids_that_repeat_across_sockets_are_different_cores(tmp_path):
    hardware = read(make_host(tmp_path))
    assert len(hardware.kubelet_layout.cores) == 8
    assert [cpu.core for cpu in hardware.logical_layout.cpus] == [*range(8), *range(8)]


def test_siblings_tell_apart_cores_whose_ids_repeat_within_a_socket(tmp_path):
    make_host(tmp_path, build_machine(zones=1, threads_per_core=1))
    for cpu in range(4):
        put(tmp_path / CPUS / f"cpu{cpu}/topology/core_id", str(cpu % 2))
        put(tmp_path / CPUS / f"cpu{cpu}/topology/thread_siblings_list", str(cpu))
        put(tmp_path / CPUS / f"cpu{cpu}/topology/physical_package_id", "36")
    hardware = read(tmp_path)
    assert [(c.socket, c.core) for c in hardware.logical_layout.cpus] == [(0, n) for n in range(4)]
    assert hardware.kubelet_layout.threads_per_core == 2  # The kubelet is misled, and we follow it.


def test_cores_are_told_apart_by_zone_where_the_firmware_names_no_socket(tmp_path):
    make_host(tmp_path)
    for cpu in range(16):
        put(tmp_path / CPUS / f"cpu{cpu}/topology/physical_package_id", "-1")
    assert [cpu.core for cpu in read(tmp_path).logical_layout.cpus] == [*range(8), *range(8)]


def test_offline_cpus_are_left_out(tmp_path):
    make_host(tmp_path)
    put(tmp_path / CPUS / "online", "0-2,4-15\n")
    shutil.rmtree(tmp_path / CPUS / "cpu3/topology")
    hardware = read(tmp_path)
    assert 3 not in hardware.cpus | hardware.zones[0].cpus
    assert len(hardware.threads) == 15


def test_gaps_in_zone_ids_and_zones_without_cpus_or_memory(tmp_path):
    machine = build_machine(zones=3)
    machine["cpus"] = [cpu for cpu in machine["cpus"] if cpu["numa"] < 2]
    machine["zones"][1]["memory"] = 0
    machine["zones"][2]["id"] = 252
    make_host(tmp_path, machine)
    put(tmp_path / ZONES / "node252/cpulist", "\n")
    zones = [(z.id, len(z.cpus), z.memory, len(z.distances)) for z in read(tmp_path).zones]
    assert zones == [(0, 8, 16 * GIB, 3), (1, 8, 0, 3), (252, 0, 16 * GIB, 3)]


def test_several_sockets_in_one_zone(tmp_path):
    layout = read(make_host(tmp_path, build_machine(zones=1, sockets=2))).kubelet_layout
    assert (len(layout.zones), len(layout.sockets), len(layout.cores)) == (1, 2, 4)


def test_with_no_numa_folder_the_machine_is_one_zone(tmp_path):
    make_host(tmp_path, build_machine(hugepages={"hugepages-1Gi": [1, 2]}))
    shutil.rmtree(tmp_path / ZONES)
    [zone] = read(tmp_path).zones
    assert (zone.id, len(zone.cpus), zone.memory) == (0, 16, 32 * GIB)
    assert zone.hugepages == {"hugepages-1Gi": 3 * GIB}


@pytest.mark.parametrize(
    ("path", "content", "complaint"),
    [
        (f"{CPUS}/online", "zero", "online is malformed"),
        (f"{CPUS}/online", "", "lists no CPU"),
        (f"{CPUS}/online", "0-16", "has the online CPUs 16"),
        (f"{CPUS}/cpu2/topology/core_id", "", "core_id is malformed"),
        (f"{ZONES}/node1/meminfo", "", "no MemTotal"),
    ],
)
def test_a_bad_file_is_named(tmp_path, path, content, complaint):
    put(make_host(tmp_path) / path, content)
    with pytest.raises(Fault, match=complaint):
        read(tmp_path)


def test_cpu_info_has_what_can_be_read(tmp_path):
    host = Host(tmp_path)
    assert read_cpu_info(host) == CPUBasicInfo()
    put(
        tmp_path / "proc/cpuinfo", "vendor_id\t: GenuineIntel\nmodel\t: 85\nmodel name\t: Xeon: 1\n"
    )
    put(tmp_path / CPUS / "smt/active", "1\n")
    put(tmp_path / CPUS / "intel_pstate/no_turbo", "0\n")
    put(tmp_path / "sys/fs/resctrl/info/L3/cbm_mask", "7ff\n")
    assert read_cpu_info(host) == CPUBasicInfo("Xeon: 1", True, True, "7ff", "GenuineIntel")
