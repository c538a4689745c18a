# Where minicp differs from the recorded kube-apiserver on purpose.
# "tests" matches a test's name followed by the request or mutation, and "facts" the keys of an answer.
- reason: Resources that a cluster gets from metrics-server, and minicp's own.
  tests: ^TestDiscovery
  facts: metrics\.k8s\.io|minicp\.dev
- reason: The two servers know the test's user by different credentials.
  tests: Mutations/csr
  facts: ^object\.spec\.(uid|extra)
- reason: A workload that is larger than the pod limit gets a warning.
  tests: = 200000
  facts: --pod-limit
