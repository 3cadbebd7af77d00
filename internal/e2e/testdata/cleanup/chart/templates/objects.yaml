apiVersion: v1
kind: ConfigMap
metadata: {name: from-chart}
---
apiVersion: v1
kind: Secret
metadata: {name: from-chart}
