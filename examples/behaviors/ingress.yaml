# Stands in for an ingress controller: each Ingress gets an address, from the range for documentation.
apiVersion: minicp.dev/v1alpha1
kind: ObjectBehavior
metadata: {name: ingress-address}
spec:
  resource: ingresses.networking.k8s.io
  status:
    loadBalancer:
      ingress: [{ip: 192.0.2.10}]
