address/reserved-by-a-user:
  - create ipaddress 201 name=10.96.0.77
  - pause
  - create svc 422 message: {spec.clusterIP: 10.96.0.77}
  - delete ipaddress 200 name=10.96.0.77
  - create svc 201 retry: {spec.clusterIP: 10.96.0.77}
dry-run/allocates-nothing:
  - create svc 201: {spec.type: NodePort, spec.clusterIP: 10.96.0.78, P.nodePort: 30078}
  - create svc any message dryRun=All name=$name-a: {spec.clusterIP: 10.96.0.78}
  - create svc any message dryRun=All name=$name-a: {spec.clusterIP: 192.0.2.1}
  - create svc any message dryRun=All name=$name-a: {spec.type: NodePort, P.nodePort: 30078}
  - create svc any message dryRun=All name=$name-a: {spec.type: NodePort, P.nodePort: 80}
  - merge svc any message: {spec.ports: [{name: a, port: 80, nodePort: 30078}, {name: b, port: 81, nodePort: 30078}]}
list/version-zero-ignores-the-limit:
  - namespace
  - create cm 201
  - create cm 201 name=$name-b
  - pause
  - list cm 200 limit=1 resourceVersion=0
