"""Koordinator's procedure with lists, and a trial of every zone set: slow, but easy to check."""

from collections import Counter
from itertools import combinations


class Machine:
    def __init__(self, detail):
        self.core = {cpu["id"]: (cpu["socket"], cpu["core"]) for cpu in detail}
        self.zone = {cpu["id"]: cpu["node"] for cpu in detail}
        self.socket = {cpu["id"]: cpu["socket"] for cpu in detail}
        self.per_core, self.per_zone, self.per_socket = (
            len(detail) // len(set(unit.values())) for unit in (self.core, self.zone, self.socket)
        )

    def core_list(self, pool):
        counts = Counter(self.core[cpu] for cpu in pool)
        whole = [cpu for cpu in pool if counts[self.core[cpu]] == self.per_core]
        return sorted(whole, key=lambda cpu: (self.core[cpu], cpu))

    def lowest_of_each_core(self, pool):
        return sorted({self.core[cpu]: cpu for cpu in sorted(pool, reverse=True)}.values())

    def deal(self, cpus):
        if len(cpus) <= self.per_core:
            return cpus
        firsts = list({self.core[cpu]: cpu for cpu in reversed(cpus)}.values())
        later = [cpu for cpu in cpus if cpu not in firsts]
        dealt = [cpu for cpu in cpus if cpu in firsts]
        while later:
            firsts = list({self.core[cpu]: cpu for cpu in reversed(later)}.values())
            dealt += [cpu for cpu in later if cpu in firsts]
            later = [cpu for cpu in later if cpu not in firsts]
        return dealt

    def narrow(self, pool, pinning):
        if not pinning.strict:
            return set(pool)
        full = pinning.policy == "FullPCPUs"
        return set(self.core_list(pool) if full else self.lowest_of_each_core(pool))


def grouped(cpus, unit):
    return {key: [c for c in cpus if unit[c] == key] for key in sorted({unit[c] for c in cpus})}


class Selection:
    def __init__(self, machine, pinning, pack, rivals):
        self.machine, self.pinning, self.rivals = machine, pinning, rivals
        self.sign = 1 if pack else -1

    def choose(self, pool, count):
        """None if it fails."""
        machine = self.machine
        if len(pool) < count:
            return None
        picked = []
        if self.pinning.policy == "FullPCPUs" or machine.per_core == 1:
            picked = self.whole_cores(pool, count)
        if self.pinning.policy == "SpreadByPCPUs" and not picked:
            picked = self.threads(pool, count)
        for levels in (("PCPULevel", "NUMANodeLevel"), ()):
            left = self.dropped(pool - set(picked), levels, picked)
            picked += self.rest(left, picked)[: count - len(picked)]
        threads = machine.per_core if self.pinning.policy == "FullPCPUs" else 1
        if self.pinning.strict and len({machine.core[cpu] for cpu in picked}) * threads != count:
            return None
        return set(picked)

    def dropped(self, pool, levels, own=()):
        if self.pinning.exclusive not in levels:
            return pool
        unit = self.machine.core if self.pinning.exclusive == "PCPULevel" else self.machine.zone
        avoided = {unit[cpu] for cpu in (*self.rivals, *own)}
        return {cpu for cpu in pool if unit[cpu] not in avoided}

    def beside(self, pool, unit, cpu):
        return self.sign * sum(unit[other] == unit[cpu] for other in pool)

    def whole_cores(self, pool, need):
        m = self.machine
        for left in (self.dropped(pool, ("NUMANodeLevel",)), pool) if need <= m.per_zone else ():
            lists = list(grouped(m.core_list(left), m.zone).values())
            lists.sort(key=lambda c, p=left: (self.sign * len(c), self.beside(p, m.socket, c[0])))
            if enough := [cpus for cpus in lists if len(cpus) >= need]:
                return enough[0][:need]
        lists = list(grouped(m.core_list(pool), m.socket).values())
        for cpus in sorted(lists, key=lambda cpus: self.sign * len(cpus)):
            if need <= m.per_socket and len(cpus) >= need:
                return cpus[:need]
        picked, skipped = [], []
        for cpus in sorted(lists, key=lambda cpus: -len(cpus)):
            if len(cpus) <= need - len(picked):
                picked += cpus
            else:
                skipped.append(cpus)
        for cpus in sorted(skipped, key=lambda cpus: (len(cpus), m.socket[cpus[0]])):
            for core in grouped(cpus, m.core).values():
                if need - len(picked) >= m.per_core:
                    picked += core
        return picked

    def threads(self, pool, need):
        m = self.machine
        for unit, size, levels in (
            (m.zone, m.per_zone, ("PCPULevel", "NUMANodeLevel")),
            (m.socket, m.per_socket, ("PCPULevel",)),
        ):
            for first in (True, False) if need <= size else ():
                left = self.dropped(pool, levels) if first else pool
                offers = [
                    m.lowest_of_each_core(cpus) if first else m.deal(cpus)
                    for cpus in grouped(sorted(left), unit).values()
                ]
                if unit is m.zone:
                    offers.sort(key=lambda o, p=left: self.beside(p, m.socket, o[0]))
                    offers.sort(key=lambda o, p=left: self.beside(p, m.zone, o[0]))
                else:
                    offers.sort(key=lambda offer: self.sign * len(offer))
                if enough := [offer for offer in offers if len(offer) >= need]:
                    return enough[0][:need]
        return []

    def rest(self, pool, picked):
        m = self.machine

        def rank(cpu):
            near = sum(m.socket[other] == m.socket[cpu] for other in picked)
            siblings = sum(m.core[other] == m.core[cpu] for other in pool)
            sizes = self.beside(pool, m.socket, cpu), self.beside(pool, m.zone, cpu)
            return -near, *sizes, siblings, m.core[cpu], cpu

        return m.deal(sorted(pool, key=rank))


def split(room, zones, amount, unit):
    shares = {}
    for done, zone in enumerate(sorted(zones, key=lambda zone: (room[zone], zone))):
        shares[zone] = min(room[zone], amount // (len(zones) - done) // unit * unit)
        amount -= shares[zone]
    return None if amount else shares


def score(strategy, requests, capacity, used):
    rated = [(name, weight) for name, weight in strategy.weights if capacity.get(name)]
    total = 0
    for name, weight in rated:
        c, u = capacity[name], used.get(name, 0) + requests.get(name, 0)
        total += weight * ((min(u, c) if strategy.pack else max(c - u, 0)) * 100 // c)
    return total // max(1, sum(weight for _, weight in rated))


def winner(zones, policy, attempt, has_room, allowed, rate):
    """The result of `attempt` on the winning set, or a word for why there is none."""
    subsets = [s for width in range(1, len(zones) + 1) for s in combinations(zones, width)]
    candidates = [s for s in subsets if all(map(has_room, s)) and attempt(s)]
    if not candidates:
        return (attempt(zones) or "failed") if policy == "BestEffort" else "Unsatisfied"
    width = {"SingleNUMANode": 1, "BestEffort": len(candidates[0])}.get(policy)
    eligible = [s for s in candidates if width in (None, len(s)) and allowed(s)]
    if not eligible and policy != "BestEffort":
        return "Unaligned"
    return attempt(
        min(eligible or candidates, key=lambda s: (len(s), -rate(s), sum(1 << zone for zone in s)))
    )
