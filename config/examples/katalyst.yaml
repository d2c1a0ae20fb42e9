# A node that Katalyst runs. One zone belongs to a database, and another database is pending.
apiVersion: v1
kind: Node
metadata:
  name: dedicated-1
status:
  capacity: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: node.katalyst.kubewharf.io/v1alpha1
kind: CustomNodeResource
metadata:
  name: dedicated-1
status:
  topologyPolicy: SingleNUMANodeContainerLevel
  topologyZone:
    - type: Socket
      name: "0"
      children:
        - type: Numa
          name: "0"
          resources: &zone
            capacity: {cpu: "16", memory: 64Gi}
            allocatable: {cpu: "16", memory: 64Gi}
          allocations:
            - consumer: default/ledger-0/ledger-0-uid
              requests: {cpu: "16", memory: 64Gi}
        - type: Numa
          name: "1"
          resources: *zone
---
apiVersion: workload.katalyst.kubewharf.io/v1alpha1
kind: ServiceProfileDescriptor
metadata:
  name: ledger
spec:
  businessIndicator:
    - name: RPCLatency
      indicators:
        - {indicatorLevel: UpperBound, value: 20}
status:
  businessStatus:
    - {name: RPCLatency, current: 35}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata:
      name: ledger-0
      uid: ledger-0-uid
      annotations: &exclusive
        katalyst.kubewharf.io/qos_level: dedicated_cores
        katalyst.kubewharf.io/memory_enhancement: '{"numa_binding":"true","numa_exclusive":"true"}'
        spd.katalyst.kubewharf.io/name: ledger
    spec:
      nodeName: dedicated-1
      containers: &containers
        - name: app
          image: registry.example/ledger
          resources:
            limits: {cpu: "8", memory: 16Gi}
    status:
      phase: Running
  - apiVersion: v1
    kind: Pod
    metadata:
      name: ledger-1
      annotations: *exclusive
    spec:
      containers: *containers
