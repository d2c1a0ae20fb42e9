apiVersion: v2
name: kscheduler
description: A NUMA-aware Kubernetes scheduler that predicts the kubelet's admission
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
