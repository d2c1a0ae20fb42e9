# Pending pods for cluster.yaml. Limits with no requests make a pod Guaranteed.
apiVersion: v1
kind: Pod
metadata:
  name: upf-0
spec:
  schedulerName: kscheduler
  containers:
    - name: app
      image: registry.example/upf
      resources:
        limits: {cpu: "8", memory: 8Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: upf-1
spec:
  schedulerName: kscheduler
  containers:
    - name: app
      image: registry.example/upf
      resources:
        limits: {cpu: "8", memory: 8Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  schedulerName: kscheduler
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  containers:
    - name: app
      image: registry.example/train
      resources:
        limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "2"}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  schedulerName: kscheduler
  containers:
    - name: app
      image: registry.example/web
      resources:
        requests: {cpu: 500m, memory: 512Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: analytics
spec:
  schedulerName: kscheduler
  containers:
    - name: app
      image: registry.example/analytics
      resources:
        limits: {cpu: "12", memory: 16Gi}
