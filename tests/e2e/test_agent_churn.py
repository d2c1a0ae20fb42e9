from tests.e2e.rig import AGENT


def test_with_the_agent_no_pod_is_refused_or_stranded(rig, long):
    short = ["--waves", 2, "--report-period", 1.5]
    for seed in range(10) if long else [0]:
        counts = rig.churn("--agent", AGENT, "--seed", seed, *([] if long else short))
        assert counts["admitted"] > 10, (seed, counts)
        assert (counts["refused"], counts["stranded"]) == (0, 0), (seed, counts)
