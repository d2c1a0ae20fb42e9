apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: kscheduler
    plugins:
      multiPoint:
        enabled:
          - name: NodeResourceTopologyMatch
          - {name: Racks, weight: 5}
    pluginConfig:
      - name: Racks
        args: {closedRacks: [b]}
