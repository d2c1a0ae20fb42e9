# A small mixed cluster. worker-1 has 12 CPUs free, but only 6 in each zone.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {kubernetes.io/hostname: worker-1, example.com/rack: a}
status:
  capacity: {cpu: "32", memory: 128Gi, pods: "110"}
  allocatable: {cpu: "30", memory: 126Gi, pods: "110"}
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata:
  name: worker-1
attributes:
  - {name: topologyManagerPolicy, value: single-numa-node}
  - {name: topologyManagerScope, value: container}
  - {name: nodeTopologyPodsFingerprint, value: pfp0v0011c8bf484658d9d32}
zones:
  - name: node-0
    type: Node
    resources:
      - {name: cpu, capacity: "16", allocatable: "14", available: "6"}
      - {name: memory, capacity: 64Gi, allocatable: 62Gi, available: 30Gi}
  - name: node-1
    type: Node
    resources:
      - {name: cpu, capacity: "16", allocatable: "16", available: "6"}
      - {name: memory, capacity: 64Gi, allocatable: 64Gi, available: 24Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
spec:
  schedulerName: kscheduler
  nodeName: worker-1
  containers:
    - name: app
      image: registry.example/db
      resources:
        limits: {cpu: "8", memory: 32Gi}
status:
  phase: Running
---
apiVersion: v1
kind: Pod
metadata:
  name: db-1
spec:
  schedulerName: kscheduler
  nodeName: worker-1
  containers:
    - name: app
      image: registry.example/db
      resources:
        limits: {cpu: "10", memory: 40Gi}
status:
  phase: Running
---
apiVersion: v1
kind: Node
metadata:
  name: worker-2
  labels: {kubernetes.io/hostname: worker-2, example.com/rack: b}
status:
  capacity: {cpu: "20", memory: 64Gi, pods: "110"}
  allocatable: {cpu: "18", memory: 62Gi, pods: "110"}
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata:
  name: worker-2
attributes:
  - {name: topologyManagerPolicy, value: single-numa-node}
  - {name: topologyManagerScope, value: container}
  - {name: nodeTopologyPodsFingerprint, value: pfp0v001ef46db3751d8e999}
zones:
  - name: node-0
    type: Node
    resources:
      - {name: cpu, capacity: "10", allocatable: "8", available: "8"}
      - {name: memory, capacity: 32Gi, allocatable: 30Gi, available: 30Gi}
  - name: node-1
    type: Node
    resources:
      - {name: cpu, capacity: "10", allocatable: "10", available: "10"}
      - {name: memory, capacity: 32Gi, allocatable: 32Gi, available: 32Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {kubernetes.io/hostname: gpu-1}
spec:
  taints:
    - {key: nvidia.com/gpu, effect: NoSchedule}
status:
  capacity: {cpu: "32", memory: 256Gi, pods: "110", nvidia.com/gpu: "4"}
  allocatable: {cpu: "30", memory: 250Gi, pods: "110", nvidia.com/gpu: "4"}
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata:
  name: gpu-1
attributes:
  - {name: topologyManagerPolicy, value: restricted}
  - {name: topologyManagerScope, value: container}
  - {name: nodeTopologyPodsFingerprint, value: pfp0v001ef46db3751d8e999}
zones:
  - name: node-0
    type: Node
    resources:
      - {name: cpu, capacity: "16", allocatable: "14", available: "14"}
      - {name: nvidia.com/gpu, capacity: "2", allocatable: "2", available: "2"}
  - name: node-1
    type: Node
    resources:
      - {name: cpu, capacity: "16", allocatable: "16", available: "16"}
      - {name: nvidia.com/gpu, capacity: "2", allocatable: "2", available: "2"}
---
# No reporter runs here.
apiVersion: v1
kind: Node
metadata:
  name: small-1
  labels: {kubernetes.io/hostname: small-1}
status:
  capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  allocatable: {cpu: "4", memory: 15Gi, pods: "110"}
