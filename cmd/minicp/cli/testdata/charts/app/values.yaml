tag: 1
instances: 1
