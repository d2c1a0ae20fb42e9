apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 6
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: app
          image: registry.example/cache
          resources:
            limits: {cpu: "6", memory: 4Gi}
