apiVersion: v2
name: gateway
version: 0.1.0
description: An ingress controller whose webhook gets its certificate from a hook Job.
